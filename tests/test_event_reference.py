"""docs/events.md lists every kind of event that the core emits, and no other."""

import re
from pathlib import Path

from moorage._model.snapshot import Verb

ROOT = Path(__file__).parents[1]


def test_the_reference_has_exactly_the_kinds_in_the_source():
    source = "".join(path.read_text() for path in (ROOT / "core/src").rglob("*.py"))
    named = re.findall(r'(?:\.emit[(,]|\.failed\()\s*"([a-z-]+)"', source)
    decisions = {verb.value for verb in Verb if verb is not Verb.SET_UP}
    promises = {f"{what}-failed" for what in re.findall(r'self\._send\("(\w+)"', source)}

    tables = (ROOT / "docs/events.md").read_text().partition("\n## ")[2]
    first_cells = "".join(re.findall(r"^\| (`[^|]+)\|", tables, re.MULTILINE))
    assert set(re.findall(r"`(.+?)`", first_cells)) == {*named, *decisions, *promises}
