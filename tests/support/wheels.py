"""The wheels of the core's third-party dependencies, for tests that install it with no network.

`python -m tests.support.wheels` downloads them, once, and must run outside the sealed namespaces.
"""

import hashlib
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from moorage._shipping.head_pip import pips_here
from moorage._shipping.release import current_release
from tests.support.sealed import unavailable

_CACHE = Path(__file__).parents[2] / ".tox" / "controller-wheels"


def wheel_folder():
    """Return the folder. Its wheels suit the version of Python that runs the tests."""
    folder = _folder(current_release([]).requirements)
    if not folder.is_dir():
        unavailable("the core's dependencies are missing: run `python -m tests.support.wheels`")
    return folder


def _folder(requirements):
    about = (requirements, sys.implementation.cache_tag, sysconfig.get_platform())
    return _CACHE / hashlib.sha256(repr(about).encode()).hexdigest()[:12]


def _download():
    requirements = current_release([]).requirements
    folder = _folder(requirements)
    if not folder.is_dir():
        pip = next(pips_here(), None) or sys.exit("This Python has neither pip nor ensurepip.")
        command = [sys.executable, *(["-m", "pip"] if pip.is_dir() else [pip / "pip"])]
        _CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_CACHE) as work:
            draft = Path(work) / "wheels"
            command += ["download", "--quiet", "--only-binary=:all:", "--dest", draft]
            subprocess.run([*command, *requirements], check=True, timeout=1200)
            if not folder.is_dir():
                draft.rename(folder)
    return folder


if __name__ == "__main__":
    print(_download())
