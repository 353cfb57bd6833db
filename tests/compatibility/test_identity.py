"""The keys by which stored replies, verdicts and ratings are found again."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from persona_core.sections import KeyedSection
from tests.support.keys import every_key

ROOT = Path(__file__).parents[2]
# Worked out by the first release's own code.
RELEASED_KEYS = json.loads((ROOT / "tests/fixtures/release-1/keys.json").read_text())
ADDRESS = "http://127.0.0.1:1/v1"
PRINT_KEYS = """
import json, django; django.setup()
from persona_site.installation.upgrades import ensure_ready; ensure_ready()
from tests.support.keys import every_key; print(json.dumps(every_key()))
"""


@pytest.mark.django_db
def test_every_kind_of_key_is_as_the_first_release_made_it(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", ADDRESS)
    assert every_key() == RELEASED_KEYS


def test_a_later_field_enters_a_key_once_it_is_set():
    class Later(KeyedSection):
        tone: str = "plain"

    assert (Later().model_dump(), Later(tone="warm").model_dump()) == ({}, {"tone": "warm"})


def changed_keys(foil, *edits):
    """The kinds of key that differ in a copy of Foil with these edits to its source."""
    for package in ROOT.glob("*/__init__.py"):
        shutil.copytree(
            package.parent, foil.folder / package.parent.name, ignore=shutil.ignore_patterns("*.gz")
        )
    for file, old, new in edits:
        source = (foil.folder / file).read_text()
        assert old in source
        (foil.folder / file).write_text(source.replace(old, new))
    environment = foil.env | {
        "DJANGO_SETTINGS_MODULE": "persona_site.settings",
        "OPENAI_BASE_URL": ADDRESS,
    }
    keys = json.loads(
        subprocess.check_output(
            [sys.executable, "-c", PRINT_KEYS], cwd=foil.folder, env=environment
        )
    )
    return {name.split()[-1] for name in keys if keys[name] != RELEASED_KEYS[name]}


ADDED_FIELDS = [
    (file, line, f"{line}    added: str = ''\n")
    for file, line in (
        ("persona_measures/rubrics/spec.py", "    identical: int | None = None\n"),
        ("generation/studyfile/spec.py", "    examples: list[Exchange] = []\n"),
        ("generation/studyfile/spec.py", "    examples: list[JudgeExample] = []\n"),
        ("generation/backends/base.py", "    probe: dict[str, Any] | None = None\n"),
    )
]


def test_adding_a_field_with_a_default_changes_no_key(foil):
    assert changed_keys(foil, *ADDED_FIELDS) == set()


def test_the_pinned_keys_notice_a_default_that_enters_them(foil):
    hashing_everything = ("persona_core/identity.py", "if name not in released}", "if False}")
    assert changed_keys(foil, *ADDED_FIELDS, hashing_everything) >= {
        "revision",
        "conditions",
        "calls",
        "rubric",
        "judge",
    }
