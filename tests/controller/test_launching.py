from itertools import pairwise

import pytest

from moorage.plugin import (
    BadRequestError,
    NoCapacityError,
    NodeState,
    NoPermissionError,
    QuotaError,
    ThrottledError,
    TransientError,
    tags,
)


def gaps(cloud):
    return [later - earlier for (earlier, _), (later, _) in pairwise(cloud.asked)]


def test_launches_count_while_unsent_unlisted_and_booting(world):
    world.start().pools.cloud.hold()
    world.cloud.listing_lag_s, world.cloud.boot_s = 30, 60
    world.ray.want(12, CPU=4)
    world.run(5)
    assert len(world.named("launching")) == len(world.ray.progress.pending) == 12
    world.pools.cloud.release()
    assert len(world.cloud.created) == 8, "calls are bounded"
    world.run(80)
    assert len(world.named("ready")) == len(world.cloud.created) == 12
    for name, node in world.cloud.nodes.items():
        assert world.cloud.scripts(name) == ["install", "ray start"]
        assert node.tags[tags.STATUS] == tags.UP_TO_DATE
    assert world.cloud.calls["tag"] == 12


def test_a_sold_out_zone_is_left_for_the_next_and_spared_the_rest_of_the_batch(world):
    world.start(worker={"min_workers": 20, "node_config": {"zones": ["a", "b"]}})
    world.cloud.refusals["cpu", "a"] = NoCapacityError("none left in a")
    world.until_ready(20)
    assert {node.zone for node in world.cloud.nodes.values()} == {"b"}
    assert sum(launch.zone == "a" for _, launch in world.cloud.asked) == 8
    [backoff] = world.report["backoffs"]
    assert (backoff["zone"], backoff["kind"], backoff["wait_s"]) == ("a", "no-capacity", 30)


@pytest.mark.parametrize(
    ("error", "waits"),
    [
        (NoCapacityError, [30, 60, 120]),
        (QuotaError, [300, 600]),
        (BadRequestError, [1800]),
        (NoPermissionError, [1800]),
    ],
)
def test_each_kind_of_refusal_has_its_own_growing_wait(world, error, waits):
    world.start(worker={"min_workers": 1})
    world.cloud.refusals["cpu", None] = error("the cloud says no")
    step_s = waits[0] // 30
    world.until(lambda: len(world.cloud.asked) > len(waits), 4000, step_s)
    assert gaps(world.cloud) == [wait + step_s for wait in waits]
    world.run(1)
    assert world.report["unavailable"] == {"cpu": "the cloud says no"}
    assert world.ray.progress.failed[-1].reason == "the cloud says no"


def test_a_back_off_outlives_the_controller_and_ends_with_up(world):
    world.start(worker={"min_workers": 1})
    world.cloud.faults["create"] = [QuotaError("over quota")]
    world.run(3)
    world.restart().run(10)
    assert len(world.cloud.asked) == 1
    world.notify()
    world.until_ready(1, within_s=5)


@pytest.mark.parametrize(("zones", "listed_in"), [([], "somewhere"), (["a"], None), (["a"], "a")])
@pytest.mark.parametrize("error", [NoCapacityError("sold out"), None])
def test_a_node_that_is_lost_before_it_came_up_backs_its_type_off(world, zones, listed_in, error):
    world.start(worker={"min_workers": 1, "node_config": {"zones": zones}})
    world.cloud.boot_s = 50
    world.run(2)
    [name] = world.cloud.created
    world.cloud.change(name, state=NodeState.LOST, zone=listed_in, error=error)
    world.run(8)
    assert world.cloud.terminated == world.cloud.created == [name]
    assert "cpu" in world.report["unavailable"]


def test_a_lost_reply_is_retried_under_the_same_name(world):
    world.start(worker={"min_workers": 1})
    world.cloud.listing_lag_s = 10
    world.cloud.lost_replies["create"] = [TransientError("timed out"), OSError("reset")]
    [name] = world.until_ready(1)
    assert [launch.name for _, launch in world.cloud.asked] == [name] * 3
    assert not world.report["errors"]


def test_a_launch_that_never_appears_stops_counting_and_is_adopted_if_it_does(world):
    world.start(worker={"min_workers": 1})
    world.cloud.listing_lag_s = 1000
    world.run(115)
    assert len(world.cloud.created) == 1
    world.run(40)
    assert len(world.cloud.created) == 2
    assert "no listing has shown it" in world.report["errors"][0]["message"]
    world.cloud.listing_lag_s = 0
    world.until_ready(2)


def test_throttling_pauses_every_call_and_fails_no_launch(world):
    world.start(worker={"min_workers": 1})
    world.cloud.faults["create"] = [ThrottledError("slow down", retry_after_s=10)] * 6
    world.run(2)
    before = world.cloud.calls.copy()
    world.run(9)
    assert world.cloud.calls == before
    world.until_ready(1, within_s=90)
    assert len({launch.name for _, launch in world.cloud.asked}) == 1
    assert not world.report["errors"]


@pytest.mark.parametrize(("price", "launched"), [(2, 1), (2.1, 0)])
def test_failover_stops_at_twice_the_cost(world, price, launched):
    small = {"resources": {"CPU": 4}, "price": 1}
    world.start({"small": small, "large": {"resources": {"CPU": 64}, "price": price}})
    world.cloud.refusals["small", None] = NoCapacityError("sold out")
    world.ray.want(1, CPU=4)
    world.run(10)
    assert len(world.cloud.created) == launched
    assert ["sold out" in unmet["reason"] for unmet in world.report["unmet"]] == [True][launched:]
    assert not world.ray.progress.infeasible


def test_upscaling_speed_paces_by_what_runs(world):
    world.start(upscaling_speed=1.0, max_workers=30)
    world.cloud.boot_s = 5
    world.ray.want(30, CPU=4)
    world.until_ready(30)
    batches = [time for time, _ in world.cloud.asked]
    assert [sum(t <= batches[0] + 6 * n + 3 for t in batches) for n in range(4)] == [5, 10, 20, 30]


def test_a_queued_node_waits_while_it_is_needed_and_is_cancelled_when_not(world):
    world.start().cloud.queues = True
    world.ray.want(2, CPU=4)
    world.run(300, step_s=10)
    assert len(world.named("queued")) == len(world.cloud.created) == 2
    assert not world.report["errors"], "a long queue is no failure to start"
    world.ray.want(1, CPU=4)
    world.run(50)
    assert not world.cloud.terminated
    world.run(30)
    [name] = world.named("queued")
    world.cloud.change(name, state=NodeState.RUNNING)
    assert world.until_ready(1) == list(world.cloud.nodes)


def test_a_queue_that_never_moves_is_left_for_another_zone(world):
    world.start(worker={"min_workers": 1, "node_config": {"zones": ["a", "b"]}})
    world.cloud.queues = True
    assert world.until(lambda: world.cloud.terminated, 700, step_s=10) > 600
    world.run(3)
    assert [node.zone for node in world.cloud.nodes.values()] == ["b"]


def stopped_worker(world):
    world.start().cloud.stops_nodes = True
    [name] = world.seed(1)
    world.until(lambda: world.named("stopped"), 90, step_s=5)
    return name


def test_a_stopped_node_is_resumed_once_before_any_is_created(world):
    name = stopped_worker(world)
    world.ray.want(2, CPU=4)
    assert name in world.until_ready(2)
    assert len(world.cloud.created) == 1
    assert world.cloud.scripts(name) == ["install", "ray start"]


def test_a_stopped_node_of_another_machine_is_not_resumed(world):
    name = stopped_worker(world)
    world.edit(worker={"min_workers": 1, "node_config": {"image": "new"}})
    assert world.until_ready(1) != [name]


def test_a_stopped_node_that_will_not_start_is_passed_over(world):
    name = stopped_worker(world)
    world.cloud.faults["create"] = [BadRequestError("its disk is gone")]
    world.ray.want(1, CPU=4)
    assert world.until_ready(1) != [name]


def test_a_late_retry_does_not_stop_a_node_that_was_resumed(world):
    world.start().cloud.stops_nodes = True
    [name] = world.seed(1)
    world.cloud.lost_replies["terminate"] = [TransientError("timed out")]
    world.until(lambda: world.cloud.terminated, 90)
    world.ray.want(1, CPU=4)
    world.run(10)
    assert world.named("ready") == world.cloud.terminated == [name]


@pytest.mark.parametrize(("gpus", "launched"), [(2, 3), (0, 1)])
def test_an_unknown_count_is_learned_from_one_node_and_remembered(world, gpus, launched):
    world.start({"mystery": {}}).cloud.detected["GPU"] = gpus
    world.cloud.boot_s = 5
    world.ray.want(6, GPU=1)
    world.run(5)
    assert len(world.cloud.created) == 1
    world.run(15)
    assert len(world.cloud.created) == launched
    world.ray.want(0)
    world.until(lambda: not world.cloud.nodes, 100, step_s=5)
    world.ray.want(6, GPU=1)
    world.restart().run(1)
    assert len(world.cloud.nodes) == (launched if gpus else 0)
