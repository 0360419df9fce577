from moorage.plugin import NodeState, TransientError, hookimpl
from tests.support.fake_world import World


def paused(world):
    return [backoff for backoff in world.report["backoffs"] if backoff["kind"] == "setup"]


def test_three_failures_pause_a_type_and_their_logs_outlive_the_nodes(world):
    world.start(worker={"min_workers": 1}, setup_commands=["fail no such package"])
    world.run(20)
    world.restart().run(600, step_s=60)
    assert len(world.cloud.created) == 3
    assert not world.cloud.nodes
    assert "NO SUCH PACKAGE" in paused(world)[0]["reason"]
    assert len(world.said("type-paused")) == 1
    for name in world.cloud.created:
        assert "NO SUCH PACKAGE" in (world.folder / name / "host-0.log").read_text()


def test_when_a_pause_ends_one_node_is_tried_and_a_fix_ends_it_at_once(world):
    world.start(worker={"min_workers": 5}, setup_commands=["fail typo"])
    world.run(10)
    world.run(2400, step_s=60)
    assert len(world.cloud.created) == 6
    assert paused(world)[0]["wait_s"] == 3600
    world.edit(setup_commands=["install"])
    world.until_ready(5, within_s=5)


def test_only_failures_in_a_row_count(world):
    world.start(worker={"min_workers": 1})
    for _ in range(2):
        world.cloud.faults["connect"] = [ValueError("a bug in the plugin")] * 2
        [name] = world.until_ready(1)
        world.cloud.change(name, state=NodeState.LOST)
        world.until(lambda: not world.named("ready"))
    assert len(world.said("setup-failed")) == 4
    assert not world.said("type-paused")


def test_a_node_that_accepts_no_connection_is_given_up_with_its_last_error(world):
    world.start(worker={"min_workers": 1}).run(1)
    [name] = world.cloud.created
    world.cloud.deaf.add(name)
    world.run(90)
    assert "refused the connection" in world.report["nodes"][name]["error"]
    assert not world.cloud.terminated
    assert world.until_ready(1) != world.cloud.terminated == [name]
    assert "refused the connection" in world.report["errors"][0]["message"]


def test_a_setup_that_waits_for_a_free_thread_is_not_given_up(world):
    world.start(worker={"min_workers": 1}).pools.nodes.hold()
    world.run(200, step_s=10)
    world.pools.nodes.release()
    assert world.until_ready(1) == world.cloud.created


def test_start_commands_that_succeed_without_joining_pause_the_type_too(world):
    world.start(worker={"min_workers": 1}, worker_start_ray_commands=["true"])
    world.until(lambda: paused(world), 400, step_s=5)
    assert len(world.cloud.created) == 3


def test_machines_that_die_during_setup_do_not_pause_their_type(world):
    world.start(worker={"min_workers": 3}).run(1)
    doomed = list(world.cloud.created)

    def preempt(ran):
        if ran.script == "install" and ran.host_id in doomed:
            world.cloud.change(ran.host_id, state=NodeState.LOST)

    world.cloud.before_command = preempt
    world.until_ready(3)
    assert not world.said("setup-failed")


def test_a_command_that_always_breaks_the_connection_is_a_failure(world):
    world.start(worker={"min_workers": 1}, setup_commands=["reboot"])
    world.until(lambda: paused(world))
    assert world.cloud.scripts(world.cloud.created[0]) == ["reboot"] * 2


def test_no_host_joins_unless_all_were_set_up(world):
    world.start(worker={"min_workers": 1, "node_config": {"hosts": 3}}).run(1)

    def spoil(ran):
        if ran.script == "install" and ran.host_id.endswith("/2"):
            raise ValueError("out of disk")

    world.cloud.before_command = spoil
    world.until(lambda: world.cloud.terminated)
    assert "ray start" not in [ran.script for ran in world.cloud.ran]


def test_a_node_is_ready_even_while_its_tags_cannot_be_written(world):
    world.start(worker={"min_workers": 1})
    world.cloud.faults["tag"] = [TransientError("busy")] * 6
    [name] = world.until_ready(1)
    world.restart().run(200)
    assert world.cloud.scripts(name) == ["install", "ray start"]
    assert "up-to-date" in world.cloud.nodes[name].tags.values()


class Picky:
    """Fails in one hook, for one type."""

    def __init__(self):
        self.fails_in = None

    def check(self, hook, node_type):
        if hook == self.fails_in and node_type.name == "odd":
            raise KeyError(f"a bug in {hook}")

    @hookimpl
    def moorage_node_name(self, node_type):
        self.check("node_name", node_type)

    @hookimpl
    def moorage_build_env(self, node_type):
        self.check("build_env", node_type)

    @hookimpl
    def moorage_create_node(self, launch):
        self.check("create_node", launch.node_type)

    @hookimpl
    def moorage_wrap_command(self, node_type):
        self.check("wrap_command", node_type)

    @hookimpl
    def moorage_prepare_host(self, node_type):
        self.check("prepare_host", node_type)


def test_a_hook_that_fails_for_one_node_stops_no_other(tmp_path):
    for hook in ("node_name", "build_env", "create_node", "wrap_command", "prepare_host"):
        picky, one = Picky(), {"resources": {"CPU": 1}, "min_workers": 1}
        world = World(tmp_path / hook, picky=picky)
        world.start({"odd": one, "plain": one}, plugins={"picky": {}})
        picky.fails_in = hook
        world.run(15)
        assert ["-plain-" in name for name in world.named("ready")] == [True], hook
        assert f"a bug in {hook}" in world.report["errors"][0]["message"]
        assert len(world.report["errors"]) <= 3, "it backs off"
