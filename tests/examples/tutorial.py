"""Copies the example plugins' files into docs/writing-a-plugin.md: `python -m` this module."""

import re
from pathlib import Path

PROJECT = Path(__file__).parents[2]
PAGE = PROJECT / "docs" / "writing-a-plugin.md"
COMMAND = "python -m tests.examples.tutorial"
LISTING = re.compile(r"^(<!-- (examples/\S+) -->\n```\w+\n).*?^```$", re.M | re.S)


def page():
    return LISTING.sub(
        lambda found: f"{found[1]}{(PROJECT / found[2]).read_text()}```", PAGE.read_text()
    )


if __name__ == "__main__":
    PAGE.write_text(page())
