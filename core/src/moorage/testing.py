"""pytest fixtures for plugins' tests, and the contract that every provider passes.

It needs pytest, which the extra `moorage-core[testing]` brings. Nothing else in Moorage imports it.
"""

import pytest

pytest.register_assert_rewrite("moorage._testing")

from moorage._testing.contract import ProviderContract  # noqa: E402
from moorage._testing.harness import Harness  # noqa: E402
from moorage._testing.opening import open_cluster  # noqa: E402

__all__ = ["Harness", "ProviderContract", "open_cluster"]
