"""How many nodes of which types to launch, and which spare ones to keep."""

from moorage._planner.sizing.settle import size
from moorage._planner.sizing.wording import describe

__all__ = ["describe", "size"]
