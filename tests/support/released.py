"""Databases that earlier releases made, opened in the test's own process."""

import gzip
import re
from contextlib import closing
from pathlib import Path

import pytest
from django.db import connection

from persona_core import sqlite
from persona_site.installation.upgrades import ensure_ready

# The contrast preset on 12 sums.
# Its model, judge and two raters were scripts: no rating in it is a person's.
RELEASE_1 = Path(__file__).parents[1] / "fixtures/release-1"
_NO_PATH = re.compile("")
_upgraded = {}


def open_database(packed, folder):
    """Make a release's database the test's.

    It is upgraded for the first test, and copied for the others.
    """
    connection.ensure_connection()
    if packed in _upgraded:
        _upgraded[packed].backup(connection.connection)
        return
    unpacked = folder / "released.sqlite3"
    unpacked.write_bytes(gzip.decompress(packed.read_bytes()))
    with closing(sqlite.driver.connect(unpacked)) as source:
        source.backup(connection.connection)
    ensure_ready()
    _upgraded[packed] = sqlite.driver.connect(":memory:")
    connection.connection.backup(_upgraded[packed])


def assert_same_fields(released, current, corrected=_NO_PATH, longer=_NO_PATH, path="result"):
    """Check that every released field is there with its value. New ones may stand beside them.

    Paths that match `corrected` may differ, and lists whose paths match `longer` may have gained
    rows.
    """
    if corrected.fullmatch(path):
        return
    if isinstance(released, dict):
        for key, value in released.items():
            assert key in current, f"{path}.{key} is gone"
            assert_same_fields(value, current[key], corrected, longer, f"{path}.{key}")
    elif isinstance(released, list):
        assert len(current) == len(released) or (
            len(current) > len(released) and longer.fullmatch(path)
        ), path
        for index, value in enumerate(released):
            assert_same_fields(value, current[index], corrected, longer, f"{path}[{index}]")
    else:
        assert current == (
            pytest.approx(released, abs=1e-9) if isinstance(released, float) else released
        ), path
