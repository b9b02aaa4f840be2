"""Every public name is in the reference, and has a docstring with an example that pytest runs."""

import inspect
import re

import pytest

import phisim as ps
from scripts import api_reference as api

NAMES = {name: thing for each in api.public_names().values() for name, thing in each.items()}


def test_the_reference_lists_every_name_and_is_up_to_date():
    exported = {f"ps.{name}" for name in ps.__all__ if not inspect.ismodule(getattr(ps, name))}
    assert exported <= NAMES.keys()
    assert api.PAGE.read_text(encoding="utf-8") == api.page(), "run scripts/api_reference.py"


def test_every_name_has_words_and_an_example():
    assert [
        n for n, thing in NAMES.items() if ">>>" not in thing.__doc__ or not api.prose(thing)
    ] == []


@pytest.mark.parametrize("kind", api.CLASSES, ids=lambda kind: kind.__name__)
def test_every_member_has_words_and_is_used_in_an_example_of_its_class(kind):
    members = api.public_members(kind)
    texts = [each.__doc__ or "" for each in (*kind.__mro__, *members.values())]
    examples = "\n".join(re.findall(r"^\s*(?:>>>|\.\.\.) .*", "\n".join(texts), re.MULTILINE))
    assert [name for name, member in members.items() if not member.__doc__] == []
    assert [name for name in members if not re.search(rf"\.{name}\b", examples)] == []
