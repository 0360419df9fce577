from moorage.plugin import NodeState, NoPermissionError, NotFoundError, tags
from tests.support.fake_world import IDLE_S

SLICE = {"node_config": {"hosts": 3}}


def test_idle_workers_are_drained_then_terminated_down_to_the_minimum(world):
    world.start(worker={"min_workers": 2})
    head = world.cloud.add("head", {tags.CLUSTER: "test", tags.ROLE: tags.HEAD})
    stranger = world.cloud.add("other", {tags.CLUSTER: "other", tags.ROLE: tags.WORKER})
    [busy], idle = world.seed(1, busy=True), world.seed(3)
    world.run(IDLE_S - 5)
    world.pools.drains.hold()
    world.run(10)
    assert len(world.named("draining")) == 2
    assert not world.cloud.terminated
    world.pools.drains.release()
    world.run(200)
    assert sorted(world.ray.drained) == sorted(world.cloud.terminated)
    [kept] = set(idle) - set(world.cloud.terminated)
    assert set(world.cloud.nodes) == {head.name, stranger.name, busy, kept}
    assert world.report["nodes"][busy]["reason"] == "busy"
    assert "min_workers" in world.report["nodes"][kept]["reason"]
    assert not world.cloud.created


def test_a_node_that_takes_work_just_before_its_drain_is_kept(world):
    [name] = world.start().seed(1)
    world.ray.refuses.add(name)
    world.run(100)
    assert world.named("ready") == [name]
    assert len(world.said("kept")) == 1


def test_a_node_is_idle_only_when_all_its_hosts_are_and_host_0_drains_first(world):
    [name] = world.start(worker=SLICE).seed(1)
    world.ray.occupy(f"{name}/2")
    world.run(100)
    assert not world.ray.drained
    world.ray.release(f"{name}/2")
    world.until(lambda: world.cloud.terminated, 80, step_s=5)
    assert world.ray.drained == [name, f"{name}/1", f"{name}/2"]


def test_a_drain_that_is_refused_midway_puts_the_drained_hosts_back(world):
    [name] = world.start(worker=SLICE).seed(1)
    world.ray.refuses.add(f"{name}/1")
    world.run(100)
    assert world.named("ready") == [name]
    scripts = [world.cloud.scripts(host) for host in (name, f"{name}/1", f"{name}/2")]
    assert scripts == [["ray start"], [], []]


def test_a_slow_delete_holds_its_place_in_the_limit_and_nothing_else(world):
    world.start(max_workers=2).seed(1)
    world.cloud.delete_s = 600
    world.until(lambda: world.cloud.terminated, 80, step_s=5)
    world.ray.want(2, CPU=4)
    world.until_ready(1, within_s=5)
    world.run(100)
    assert len(world.cloud.created) == len(world.cloud.terminated) == 1
    assert not world.said("terminated"), "it is gone only when the provider says so"


def test_a_termination_is_repeated_until_a_listing_confirms_it(world):
    world.start().seed(1)
    world.cloud.faults["terminate"] = [NoPermissionError("not allowed"), NotFoundError("gone")]
    world.until(lambda: world.said("terminated"), 200, step_s=5)
    assert not world.cloud.nodes
    assert [error["message"] for error in world.report["errors"]] == ["not allowed"]


def test_a_silent_node_is_repaired_after_the_deadline_on_its_missing_host_only(world):
    [name] = world.start(worker=SLICE).seed(1, busy=True)
    del world.ray.raylets[f"{name}/1"]
    assert 30 < world.until(lambda: world.named("ready")) < 35
    assert [ran.host_id for ran in world.cloud.ran if ran.script == "ray start"] == [f"{name}/1"]


def test_a_node_that_stays_silent_gets_a_second_deadline_and_is_then_replaced(world):
    [name] = world.start(worker={"min_workers": 1}).seed(1)
    world.cloud.stops_nodes = True
    world.cloud.never_join.add(name)
    del world.ray.raylets[name]
    assert world.until(lambda: world.cloud.terminated, 70) > 60
    assert world.cloud.scripts(name) == ["ray start"]
    assert world.until_ready(1) != [name]


def test_a_node_that_has_long_been_well_is_owed_another_repair(world):
    [name] = world.start(worker={"min_workers": 1}).seed(1)
    for _ in range(2):
        del world.ray.raylets[name]
        world.run(700, step_s=10)
    assert world.cloud.scripts(name) == ["ray start"] * 2
    assert not world.cloud.terminated


def test_a_node_that_came_back_to_work_before_its_termination_went_through_is_kept(world):
    [name] = world.start(worker={"min_workers": 1}).seed(1)
    raylet = world.ray.raylets.pop(name)
    world.cloud.deaf.add(name)
    world.cloud.faults["terminate"] = [NoPermissionError("not allowed")]
    world.until(lambda: world.said("terminate-failed"), 90)
    world.ray.raylets[name] = raylet
    world.ray.occupy(name)
    world.restart().run(50)
    assert name in world.named("ready")


def test_a_lost_node_is_purged_and_replaced_unless_ray_still_hears_from_it(world):
    dead, alive = world.start(worker={"min_workers": 2}).seed(2)
    world.cloud.stops_nodes = True
    raylet = world.ray.raylets[alive]
    for name in (dead, alive):
        world.cloud.change(name, state=NodeState.LOST, detail="preempted")
    world.ray.raylets[alive] = raylet
    world.until_ready(2, within_s=5)
    assert world.cloud.terminated == [dead]
    assert dead not in world.cloud.nodes


def test_an_unreachable_node_is_replaced_but_never_terminated(world):
    [name] = world.start(worker={"min_workers": 1}, max_workers=1).seed(1)
    world.cloud.change(name, state=NodeState.UNREACHABLE)
    world.run(100)
    assert not world.cloud.created
    del world.ray.raylets[name]
    world.until_ready(1)
    assert not world.cloud.terminated


def test_a_leaving_nodes_place_is_waited_for_rather_than_filled_at_five_times_the_price(world):
    size = {"resources": {"CPU": 4, "GPU": 0}}
    types = {"cpu": {**size, "price": 1, "max_workers": 1}, "dear": {**size, "price": 5}}
    [leaving] = world.start(types).seed(1)
    world.cloud.change(leaving, state=NodeState.TERMINATING)
    world.ray.want(1, CPU=4)
    world.run(10)
    assert list(world.report["nodes"]) == [leaving]
    assert "until a node has been removed" in world.report["held"][0]["reason"]
