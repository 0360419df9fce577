"""Commands that share one entry behave as if each had its own."""

import os
import select
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from moorage._hosts.local import LocalConnection, PipeChannel
from moorage._hosts.staying import StayingShell
from moorage.plugin import Command, CommandError, MoorageError, Shell

ENTRY = "echo >>~/entries; env line=kept"
UNATTENDED = {"login": True, "unattended": True}
TEXT = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), max_size=30)
ENDINGS = st.sampled_from(["cat", "cat >&2; exit 9", "exit 3", "echo $line; ls /dev/fd/"])


def through(entry):
    return lambda command: command if command.on_host else replace(command, through=(entry,))


@pytest.fixture
def shell(tmp_path):
    shell = StayingShell(LocalConnection(tmp_path), through(ENTRY))
    with shell.staying():
        yield shell


@pytest.fixture
def entries(tmp_path):
    return lambda: len((tmp_path / "entries").read_text())


def test_any_command_gives_what_it_would_by_an_entry_of_its_own(shell, entries, tmp_path):
    alone = Shell(LocalConnection(tmp_path), through("env line=kept"))

    @settings(max_examples=10, deadline=None, suppress_health_check=list(HealthCheck))
    @given(TEXT, TEXT, ENDINGS, st.binary(), st.integers(0, 2))
    @example("\\n\t%s\\c é", "\r\n!\\ ", "cat", bytes(range(256)) + b"\\\0", 1)
    def compare(plain, secret, ending, stdin, mode):
        script = f'printf "%s|%s|" "$A" "$B"; {ending}'
        command = Command(script, {"A": plain}, {"B": secret}, stdin, mode > 0, mode > 1)
        assert shell.run(command) == alone.run(command)

    compare()
    assert entries() == 1


def test_output_may_arrive_in_any_pieces(shell, monkeypatch):
    whole, rest = PipeChannel.receive, [b"", b""]

    def bytewise(channel, timeout_s):
        if not any(rest):
            rest[:] = whole(channel, timeout_s)
        first, rest[:] = tuple(data[:1] for data in rest), (data[1:] for data in rest)
        return first

    monkeypatch.setattr(PipeChannel, "receive", bytewise)
    result = shell.run(Command(r"printf 'a\0'; printf '\0b' >&2; exit 200"))
    assert (result.exit_code, result.stdout, result.stderr) == (200, b"a\0", b"\0b")


def test_a_long_input_and_a_command_on_the_host_each_end_the_stay(shell, entries):
    data = os.urandom(100_000)
    assert shell.run(Command("cat", stdin=iter([b"a", b"b"]))).stdout == b"ab"
    assert shell.run(Command("cat", stdin=iter([b"a", data, b"b"]))).stdout == b"a" + data + b"b"
    shell.run(Command("true"))
    assert entries() == 3
    assert shell.run(Command("echo $line", on_host=True)).stdout == b"\n"
    shell.run(Command("true"))
    assert entries() == 4


def test_a_failure_to_read_the_input_is_raised(shell):
    def chunks():
        yield b"some"
        raise MoorageError("unreadable")

    with pytest.raises(MoorageError, match="unreadable"):
        shell.run(Command("cat", stdin=chunks()))


def test_a_daemon_lives_on_and_prints_into_no_later_command(shell, tmp_path):
    for name in ("go", "done"):
        os.mkfifo(tmp_path / name)
    daemon = "(read <go; for i in 1 2 3; do echo more; sleep .05; done; echo alive >done) &"
    assert shell.run(Command(f"{daemon} echo ok", **UNATTENDED)).stdout == b"ok\n"
    assert shell.run(Command("echo >go; cat done")).stdout == b"alive\n"


def test_an_unattended_command_is_ended_at_its_deadline(shell, tmp_path):
    os.mkfifo(tmp_path / "held")
    held = os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK)
    shell.run(Command("true"))
    with pytest.raises(CommandError, match="within 1 s"):
        shell.run(Command("sleep 600 >held", **UNATTENDED), timeout_s=1)
    assert select.select([held], [], [], 30)[0]
    assert os.read(held, 1) == b""
    assert shell.run(Command("echo next")).stdout == b"next\n"


def test_a_resident_that_dies_fails_its_command_and_is_replaced(tmp_path):
    # Like a container, this entry takes everything in it along.
    entry = "setsid -w bash -c 'echo $$ >pid; exec \"$@\"' bash"
    shell = StayingShell(LocalConnection(tmp_path), through(entry))
    with shell.staying():
        assert shell.run(Command("kill -9 -- -$(<pid)")).exit_code != 0
        assert shell.run(Command("echo next")).stdout == b"next\n"


def test_an_entry_that_fails_says_so_for_the_command(tmp_path):
    shell = StayingShell(LocalConnection(tmp_path), through("echo no such place >&2; exit 7;"))
    with shell.staying():
        result = shell.run(Command("true"))
    assert (result.exit_code, result.stderr) == (7, b"no such place\n")


def test_the_entry_ends_with_the_stay(tmp_path):
    os.mkfifo(tmp_path / "held")
    held = os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK)
    shell = StayingShell(LocalConnection(tmp_path), through("9>held"))
    with shell.staying():
        shell.run(Command("true"))
        with pytest.raises(BlockingIOError):
            os.read(held, 1)
    assert select.select([held], [], [], 30)[0]
    assert os.read(held, 1) == b""
