"""Limits on names, tags and the rate of requests."""

import math
import re

from tests.azure.fake import errors
from tests.support.fake_http import RefusalError

_NETWORK_NAME = r"[a-z0-9]([-\w.]{{0,{}}}\w)?"
_NAMES = {
    "vms": r"[a-z0-9]([-a-z0-9]{0,62}[a-z0-9])?",
    "disks": r"[-\w]{1,80}",
    "networks": _NETWORK_NAME.format(62),
    "identities": r"[a-z0-9][-\w]{2,127}",
    "groups": r"[-\w.()]{0,89}[-\w()]",
    "roles": r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
}
_READS, _WRITES, _WRITES_TO_ONE_VM = (250, 25), (200, 10), (12, 4 / 60)
"""A bucket's size, and its refill for each second."""


def check_name(kind, name):
    if not re.fullmatch(_NAMES.get(kind, _NETWORK_NAME.format(78)), name, re.I | re.A):
        raise errors.invalid(f"Resource name {name} is invalid.", "InvalidResourceName")


def check_tags(tags):
    if len(tags) > 50:
        raise errors.invalid("Too many tags were specified.", "InvalidTagCount")
    if len({key.lower() for key in tags}) < len(tags):
        raise errors.invalid("Tag names ignore case, and two are alike.", "DuplicateTagKey")
    for key, value in tags.items():
        if not re.fullmatch(r"[^<>%&\\?/]{1,512}", key):
            raise errors.invalid(f"The tag name '{key}' is invalid.", "InvalidTagNameCharacters")
        if not isinstance(value, str) or len(value) > 256:
            raise errors.invalid(f"The value of '{key}' is invalid.", "InvalidTagValueLength")
    return dict(tags)


class Buckets:
    def __init__(self, clock):
        self._clock = clock
        self._levels = {}

    def charge(self, request):
        if request.method in ("GET", "HEAD"):
            return self._take("reads", *_READS)
        if request.route.kind == "vms":
            self._take(request.route.id.lower(), *_WRITES_TO_ONE_VM)
        return self._take("deletes" if request.method == "DELETE" else "writes", *_WRITES)

    def _take(self, bucket, size, refill):
        now = self._clock()
        level, then = self._levels.get(bucket, (size, now))
        level = min(size, level + (now - then) * refill)
        if level < 1:
            raise RefusalError(errors.throttled(math.ceil((1 - level) / refill)))
        self._levels[bucket] = (level - 1, now)
