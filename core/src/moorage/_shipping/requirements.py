"""Reading what a distribution needs, on behalf of another machine."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from packaging.requirements import Requirement


def needed(lines: Iterable[str], extra: str = "") -> Iterator[Requirement]:
    """Yield what a distribution always needs or, given an `extra`, what that adds.

    Markers stay for the head's pip to judge. One that names an extra would be false there, so it
    is judged here, for Linux.
    """
    for line in lines:
        optional = re.search(r";.*\bextra\b", line)
        if bool(optional) != bool(extra):
            continue
        requirement = Requirement(line)
        if optional and requirement.marker:
            linux = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}
            if not requirement.marker.evaluate({"extra": extra, **linux}):
                continue
            requirement.marker = None
        yield requirement
