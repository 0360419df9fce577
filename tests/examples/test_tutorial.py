from moorage.testing import Harness
from tests.examples.tutorial import COMMAND, LISTING, PAGE, PROJECT, page


def test_the_pages_code_is_the_examples():
    assert PAGE.read_text() == page(), f"{PAGE.name} is out of date: run `{COMMAND}`."


def test_the_page_shows_every_file_that_has_code():
    shown = {PROJECT / found[2] for found in LISTING.finditer(PAGE.read_text())}
    patterns = ("*/pyproject.toml", "*/src/*/*.py", "*/tests/*.py")
    files = {file for each in patterns for file in (PROJECT / "examples/plugins").glob(each)}
    assert shown == {file for file in files if file.read_text().count("\n") > 1}


def test_the_page_names_every_method_of_the_harness():
    for name in vars(Harness):
        assert name.startswith("_") or f"| `{name}(" in PAGE.read_text()
