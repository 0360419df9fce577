"""Fixing a typo in a setup command costs no new machine."""

import pytest

from tests.end_to_end.user import User, workers

pytestmark = pytest.mark.real


def test_up_after_a_failed_setup_command_reuses_the_head(tmp_path):
    types = {"small": {"resources": {"CPU": 1}, "min_workers": 1, "max_workers": 1}}
    user = User(tmp_path, "typo", types, head_setup_commands=["echo first >>~/runs", "ehco hi"])
    with user.taken_down_afterwards():
        failed = user.run("up", "-y", code=1)
        assert "ehco: command not found" in failed.stderr
        (head,) = user.json("status")["nodes"]
        assert head["phase"] == "failed"
        assert head["name"] in user.run("exec", "true", code=1).stderr

        user.edit(head_setup_commands=["echo second >>~/runs"])
        user.run("up", "-y", "--wait")
        status = user.json("status")
        assert [node["name"] for node in status["nodes"] if node["role"] == "head"] == [
            head["name"]
        ]
        assert user.run("exec", "cat ~/runs").stdout == "first\nsecond\n"
        assert [node["phase"] for node in workers(status).values()] == ["ready"]
