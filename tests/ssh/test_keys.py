import subprocess
import sys

import pytest

from moorage._model.errors import HostUnreachableError, MoorageError
from moorage._ssh.access import SshAccess
from moorage._ssh.host_keys import HostKey, HostKeys
from moorage._ssh.keys import new_key_pair


def test_making_the_access_neither_imports_paramiko_nor_writes(tmp_path):
    script = (
        "import pathlib, sys; from moorage._ssh.access import SshAccess;"
        "SshAccess({}, pathlib.Path(sys.argv[1])).close(); sys.exit('paramiko' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "state"], check=True)
    assert not (tmp_path / "state").exists()


def test_a_file_without_a_key_gets_one_made_once(tmp_path):
    (line,) = SshAccess({}, tmp_path).public_keys()
    assert line.startswith("ssh-ed25519 ")
    assert SshAccess({}, tmp_path).public_keys() == (line,)
    assert (tmp_path / "user_key").stat().st_mode & 0o777 == 0o600


def test_the_controller_offers_its_own_key_and_the_users(tmp_path):
    private, public = new_key_pair("two\nlines")
    assert public.endswith(" two lines")
    (tmp_path / "key").write_text(private)
    auth = {"ssh_private_key": "/only/on/the/laptop", "ssh_public_key": "/only/there.pub"}
    ssh = SshAccess(auth, tmp_path, cluster_key=tmp_path / "key", extra_public_keys=["user's"])
    assert ssh.public_keys() == (public.removesuffix(" two lines"), "user's")


def test_a_private_key_is_never_handed_out_as_the_public_one(tmp_path):
    (tmp_path / "key").write_text(new_key_pair("")[0])
    with pytest.raises(MoorageError, match="not an OpenSSH public key"):
        SshAccess({"ssh_public_key": str(tmp_path / "key")}, tmp_path).public_keys()


@pytest.mark.parametrize(("text", "cause"), [('{"format": 2}', "newer"), ("{", "cannot be read")])
def test_a_host_key_record_that_is_not_understood_is_not_replaced(tmp_path, text, cause):
    keys, key = HostKeys(tmp_path / "keys"), HostKey("ssh-ed25519", b"key")
    keys.verify("../odd/name", key)
    (record,) = (tmp_path / "keys").iterdir()
    record.write_text(text)
    with pytest.raises(HostUnreachableError, match=cause):
        keys.verify("../odd/name", key)
