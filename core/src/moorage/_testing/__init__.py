"""What `moorage.testing` is made of."""

try:
    import pytest
except ImportError:
    raise ImportError("moorage.testing needs pytest: install moorage-core[testing].") from None

# So that a rule that fails shows its values.
pytest.register_assert_rewrite(*(f"{__name__}.{of}_rules" for of in ("offline", "node", "cluster")))
