"""The lab as pytest fixtures. Tests that use them are marked `real`."""

from contextlib import ExitStack

import pytest

from tests.lab.lab import Lab, LabUnavailableError
from tests.support.sealed import unavailable


@pytest.fixture(scope="session")
def lab(_own_home):
    """The run's one lab, with ssh and rsync on the PATH. A wider fixture removes its own hosts."""
    try:
        opened = Lab()
    except LabUnavailableError as error:
        unavailable(str(error))
    with opened, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", opened.path)
        yield opened


@pytest.fixture
def add_host(lab):
    """`Lab.add_host`, for hosts that are removed when the test ends."""
    with ExitStack() as removals:

        def add(*arguments, **options):
            try:
                host = lab.add_host(*arguments, **options)
            except LabUnavailableError as error:
                unavailable(str(error))
            removals.callback(lab.remove_host, host)
            return host

        yield add
