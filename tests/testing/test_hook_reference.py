import re

from moorage import plugin
from moorage._hooks.catalog import new_manager
from tests.testing.hook_reference import COMMAND, PAGE, page


def test_the_reference_is_that_of_the_source():
    assert PAGE.read_text() == page(), f"{PAGE.name} is out of date: run `{COMMAND}`."


def test_it_has_every_hook_and_every_public_name():
    named = set(re.findall(r"^(?:###|\|) `(\w+)`", PAGE.read_text(), re.M))
    assert {*vars(new_manager().hook), *plugin.__all__} - named == {"hookimpl"}
