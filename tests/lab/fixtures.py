"""The lab as pytest fixtures. Tests that use them are marked `real`."""

from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest

from tests.lab.docker import Engine, Registry
from tests.lab.kubernetes import Kubernetes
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


@pytest.fixture
def add_engine(lab):
    """Makes `Engine`s, each on a new host, that are removed when the test ends."""
    with _maker(Engine, lab) as add:
        yield add


@pytest.fixture(scope="module")
def add_shared_engine(lab):
    """As `add_engine`, for engines that last until the module ends."""
    with _maker(Engine, lab) as add:
        yield add


@pytest.fixture(scope="session")
def registry(lab):
    """An open `Registry` that every engine can pull from."""
    with _maker(Registry, lab) as add:
        yield add()


@pytest.fixture(scope="session")
def _running(lab):
    with ExitStack() as stack:
        yield SimpleNamespace(kubernetes=None, stack=stack)


@pytest.fixture(scope="module")
def kubernetes(lab, _running, request):
    """The run's one `Kubernetes`. Tests keep apart by working in namespaces of their own.

    It is stopped after the last file that uses it, since even idle it takes a tenth of a core.
    """
    if _running.kubernetes is None:
        _running.kubernetes = _running.stack.enter_context(_maker(Kubernetes, lab))()
    yield _running.kubernetes
    users = [item.path for item in request.session.items if "kubernetes" in item.fixturenames]
    if request.path in users[-1:]:
        _running.kubernetes = None
        _running.stack.close()


@contextmanager
def _maker(kind, lab):
    with ExitStack() as removals:

        def add(*arguments, **options):
            try:
                return removals.enter_context(kind(lab, *arguments, **options))
            except LabUnavailableError as error:
                unavailable(str(error))

        yield add
