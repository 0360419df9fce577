"""Ray lists several times in an update, and then asks about each node."""

import pytest


def test_an_update_lists_once_and_asks_about_none_of_1000_nodes(world):
    world.start(max_workers=1000).seed(1000, busy=True)
    world.cloud.calls.clear()
    world.run(20, step_s=10)
    assert len(world.named("ready")) == 1000
    assert world.cloud.calls == {"list": 2}


def test_quick_updates_share_a_listing_even_while_launching(world):
    world.start(worker={"min_workers": 5}).cloud.boot_s = 100
    world.run(5, step_s=0.25)
    assert world.cloud.calls["list"] == 5


@pytest.mark.parametrize("command", ["status", "head_ip", "worker_ips", "plan", "token"])
def test_a_read_only_command_lists_once(world, cluster, add_head, command):
    add_head("head", "up-to-date")
    world.seed(20)
    world.run(1)
    world.cloud.calls.clear()
    getattr(cluster, command)()
    assert world.cloud.calls.keys() <= {"list", "connect", "describe"}
    assert world.cloud.calls["list"] == 1
    assert world.cloud.calls["connect"] <= 1, "only to the head"
