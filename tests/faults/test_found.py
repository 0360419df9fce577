"""The shortest schedule for each kind of fault that has broken a rule."""

from tests.faults.schedule import Schedule, play


def test_down_watches_for_late_launches_when_it_cannot_stop_the_controller():
    rig = play(Schedule(work=2, listing_lag_s=15, ending="deaf-head"))
    assert len(rig.cloud.created) == 2
    assert set(rig.cloud.created) < set(rig.cloud.terminated)


def test_down_waits_for_a_stopped_node_that_is_being_resumed():
    steps = (("work", 0, 8), ("work", 4, 1))
    rig = play(Schedule(steps, work=0, warm=True, caches=True, listing_lag_s=15, ending="race"))
    assert [bool(launch.resume) for _, launch in rig.cloud.asked] == [True]


def test_a_launch_that_waits_for_its_turn_is_dropped_when_a_limit_is_lowered():
    steps = (("calls_fail", 8, 0), ("work", 3, 2), ("edited_limits", 0, 6))
    assert len(play(Schedule(steps, work=0)).cloud.created) == 1


def test_downs_watch_for_late_launches_begins_only_when_the_head_has_gone():
    steps = (("work", 1, 0), ("calls_fail", 9, 0), ("slow_calls", 2, 0))
    rig = play(Schedule(steps, work=0, listing_lag_s=4, ending="deaf-head"))
    assert rig.cloud.created[0] in rig.cloud.terminated
