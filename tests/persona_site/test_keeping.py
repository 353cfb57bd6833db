"""Backups, upgrades, releases and the installed package."""

import gzip
import hashlib
import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from persona_site.management.reference import reference_page
from tests.support import planted
from tests.support.installation import Installation
from tests.support.raters import ScriptedRater
from tests.support.scripted_server import error

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/fixtures/format-1"


def figures(report):
    return json.loads(
        json.dumps([report[part] for part in ("accuracy", "gaps", "contrast")]),
        parse_float=lambda x: round(float(x), 9),
    )


@pytest.fixture
def released(foil):
    """An installation made by the first release: the planted study, with two scripted raters."""
    (foil.folder / "home/foil.sqlite3").write_bytes(
        gzip.decompress((STORED / "foil.sqlite3.gz").read_bytes())
    )
    return foil


@pytest.fixture
def other(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("other"), forked=True)


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_each_releases_database_and_backup_open_whole(foil, other, name):
    """Their raters are scripts. The second also has a conversation study, rated on two criteria."""
    stored = STORED.with_name(name)
    (foil.folder / "home/foil.sqlite3").write_bytes(
        gzip.decompress((stored / "foil.sqlite3.gz").read_bytes())
    )
    other.run("restore", stored / "backup.jsonl.gz")
    for each in (foil, other):
        each.run("status", "sums")
        counts = json.loads((stored / "rows.json").read_text())
        assert {
            table: each.sql(f"SELECT COUNT(*) FROM {table}")[0][0] for table in counts
        } == counts
        assert [row["accuracy"]["estimate"] for row in each.json("report", "sums")["accuracy"]] == [
            0.9,
            0.9,
            0.6,
            0.1,
        ]
    for (study,) in foil.sql("SELECT name FROM foil_generation_study"):
        assert other.exported(study, "ratings") == foil.exported(study, "ratings") != []


def test_a_backup_taken_while_people_rate_moves_to_postgresql_and_back(released, other, postgres):
    links = released.json("campaign", "sums", "--sample", 40, "--raters", 4)["invitations"]
    released.serve()
    raters, backed_up = [ScriptedRater(link) for link in links], threading.Event()

    def keep_rating():
        while not backed_up.wait(0.02) and (busy := [rater for rater in raters if rater.has_item]):
            busy[0].rate(2)

    (rating := threading.Thread(target=keep_rating)).start()
    released.run("backup", "one.gz")
    backed_up.set(), rating.join()
    other.env["DATABASE_URL"] = postgres.new_database()
    (other.folder / "cut.gz").write_bytes((released.folder / "one.gz").read_bytes()[:-200])
    assert "not a whole Foil backup" in other.run("restore", "cut.gz", fails=True).stderr
    other.run("restore", released.folder / "one.gz")
    assert "not empty" in other.run("restore", released.folder / "one.gz", fails=True).stderr
    agreeing = (
        "foil_annotation_seat WHERE filled",
        'foil_annotation_rating WHERE "current"',
        "foil_annotation_turn WHERE state = 'rated'",
    )
    assert len({other.sql(f"SELECT COUNT(*) FROM {rows}")[0] for rows in agreeing}) == 1
    assert other.json("campaign", "sums")["campaign"] == 3
    other.run("backup", "two.gz")
    on_postgresql = other.json("report", "sums")
    del other.env["DATABASE_URL"]
    other.run("restore", "two.gz")
    assert figures(other.json("report", "sums")) == figures(on_postgresql)


def test_an_embedded_database_is_copied_before_it_is_migrated(released):
    released.run("migrate", "sessions", "zero")
    released.run("status")
    assert len(list((released.folder / "home").glob("before-upgrade-*.sqlite3"))) == 1


def test_a_release_opens_in_datasets_validates_and_gives_the_same_report(released, other):
    released.run("release", "sums", "--out", "out", "--license", "cc-by-4.0")
    folder = released.folder / "out"
    for line in (folder / "SHA256SUMS").read_text().splitlines():
        assert hashlib.sha256((folder / line[66:]).read_bytes()).hexdigest() == line[:64]
    assert all(
        words in (folder / "README.md").read_text()
        for words in ("Content warning", "model-labelled", "ordinal alpha")
    )
    code = (
        "import datasets, mlcroissant; described = mlcroissant.Dataset('out/croissant.json');"
        "print(len(datasets.load_dataset('out')['test']), len(datasets.load_dataset('out', "
        "'ratings')['test']),"
        "len(list(described.records('ratings'))))"
    )
    offline = released.env | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(released.folder / "hub")}
    assert subprocess.check_output(
        [sys.executable, "-c", code], cwd=released.folder, env=offline
    ).split() == [
        b"80",
        b"60",
        b"60",
    ]
    other.run("import", "study", folder)
    assert figures(other.json("report", "sums")) == figures(released.json("report", "sums"))


def test_the_doctor_names_each_cure(foil, scripted, redis):
    foil.use(scripted(planted.script, probes=lambda asked: error(401)))
    foil.env["REDIS_URL"] = redis.url
    said = foil.run("doctor", "--model", "openai/m", fails=True).stdout
    assert all(
        words in said
        for words in ("Redis answers", "Start one with: foil worker", "Check OPENAI_API_KEY")
    )


def test_the_reference_page_is_up_to_date():
    assert (ROOT / "docs/reference.md").read_text() == reference_page(), (
        "Run: foil reference > docs/reference.md"
    )
