"""Long work that stops half-way, backups that are damaged, and a clock or a disk that lets Foil
down.
"""

import errno
import gzip
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from django.test import Client
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from annotation.campaigns import lifecycle, removal
from annotation.models import Campaign, Rating, Sampled, Seat
from generation.models import Call, Rubric, Study
from generation.pipeline import stages
from generation.queue.claims import Claims
from judges.calibration.importing import import_ratings
from persona_core import database, files
from persona_core.errors import FoilError
from persona_core.tables.rows import RatingRow
from persona_reports.render.files import write_files
from persona_site.installation import backups
from persona_site.running.advance import advance
from tests.support.commands import command
from tests.support.studies import Visitor, campaign_on, delete_study, imported, pair_rows, stored

pytestmark = pytest.mark.django_db(transaction=True)

FIRST_BACKUP = Path(__file__).parents[1] / "fixtures/format-1/backup.jsonl.gz"


class Stopped(BaseException):
    pass


@pytest.fixture
def stopping(monkeypatch):
    """Stops long work, as a kill would, after the first transaction of a step."""

    @contextmanager
    def after(step):
        def report(text):
            if text.startswith(step):
                raise Stopped

        monkeypatch.setattr(database, "_FIRST_PART", 1)
        monkeypatch.setattr(stages, "_sweep", lambda stage: None)
        monkeypatch.setattr(database.progress, "report", report)
        with pytest.raises(Stopped):
            yield
        monkeypatch.undo()

    return after


def damaged(whole, place, bit):
    """With no bit, it is cut off there."""
    place %= len(whole)
    return (
        whole[:place]
        if bit is None
        else whole[:place] + bytes([whole[place] ^ 1 << bit]) + whole[place + 1 :]
    )


def test_any_flipped_bit_or_cut_is_refused(tmp_path):
    Visitor(campaign_on(imported(tmp_path, pair_rows(3)))).send(score=2)
    rows, copy = backups.back_up(tmp_path / "whole.gz"), tmp_path / "copy.gz"
    whole, released = (tmp_path / "whole.gz").read_bytes(), FIRST_BACKUP.read_bytes()
    assert f"whole backup of {rows} rows" in command("backup", "--verify", tmp_path / "whole.gz")

    @seed(1)
    @settings(max_examples=150, deadline=None, database=None)
    @given(st.integers(-100, 20) | st.integers(0, 10**6), st.none() | st.integers(0, 7))
    def check(place, bit):
        copy.write_bytes(damaged(whole, place, bit))
        with pytest.raises(FoilError, match="not a whole Foil backup"):
            backups.verify(copy)
        # A backup of the first release has no seal, and a few bits of gzip's header mean nothing.
        copy.write_bytes(damaged(released, place, bit))
        try:
            backups.verify(copy)
        except FoilError:
            return
        assert gzip.decompress(copy.read_bytes()) == gzip.decompress(released)

    check()


def test_a_damaged_backup_restores_nothing(tmp_path):
    (tmp_path / "cut.gz").write_bytes(FIRST_BACKUP.read_bytes()[:-4])
    with pytest.raises(FoilError, match="not a whole Foil backup"):
        command("restore", tmp_path / "cut.gz")
    assert not Study.objects.exists()


def test_an_interrupted_drawing_hands_out_nothing_and_is_drawn_afresh(tmp_path, stopping):
    campaign = campaign_on(imported(tmp_path, pair_rows(30)), sample=2, raters=1)
    with stopping("Making room"):
        lifecycle.enlarge(campaign, 50)
    assert (
        Seat._base_manager.count() > 2
        and Visitor(campaign).rate_all(lambda shown: 1).rater.ratings.count() == 2
    )
    assert lifecycle.enlarge(campaign, 10) == 10
    assert (
        Sampled._base_manager.count(),
        Seat._base_manager.count(),
        len(Campaign.objects.get().draws),
    ) == (12, 12, 2)


def test_an_interrupted_opening_leaves_no_campaign(tmp_path, stopping):
    study = imported(tmp_path, pair_rows(30))
    with stopping("Making room"):
        campaign_on(study, sample=50)
    assert not Campaign.objects.exists() and not Sampled.objects.exists()


def test_an_interrupted_import_of_ratings_shows_none_of_them(tmp_path, stopping):
    study = imported(tmp_path, pair_rows(30))
    rubric = Rubric.stored(study.design.rubrics[0])
    rows = [
        RatingRow(key, "scripted", "human", 2) for key in study.items.values_list("key", flat=True)
    ]
    with stopping("Storing the ratings"):
        import_ratings(study, rubric, rows, "scores.csv")
    assert 0 < Rating._base_manager.count() < 60
    assert not Rating.objects.exists() and not Campaign.objects.exists()
    assert import_ratings(study, rubric, rows, "scores.csv").ratings == {"scripted": 60}
    assert Rating.objects.count() == Rating._base_manager.count() == 60


def test_an_interrupted_deletion_takes_no_rating_and_spares_other_studies(tmp_path, stopping):
    doomed, other = (imported(tmp_path, pair_rows(5), name) for name in ("sums", "other"))
    late, spared = (Visitor(campaign_on(study)) for study in (doomed, other))
    late.send(score=1), spared.send(score=3)
    with stopping("Deleting items"):
        delete_study(doomed, confirmed_ratings=1)
    assert late.send(score=2).status_code == 403
    imported(tmp_path, pair_rows(1), "sums")
    removal.finish_deletions()
    assert [rating.score for rating in Rating.objects.all()] == [
        3
    ] and Call.objects.count() == 20 + 4


def test_calls_do_not_wait_for_a_clock_that_was_set_back(tmp_path, monkeypatch):
    advance((study := stored(tmp_path, 1)).pk)
    clock, claims = [database.now()], Claims(study.pk, "openai/writer", 6)
    monkeypatch.setattr(database, "now", lambda: clock[0])
    Call.objects.update(available_at=clock[0] + 8)
    assert claims.take(9) == []
    clock[0] -= 3600
    claims.take(9)
    clock[0] += 8
    assert len(claims.take(9)) == 4


def test_a_full_disk_is_named_and_leaves_the_earlier_file(tmp_path, monkeypatch):
    write_files([("report.html", b"earlier")], tmp_path)
    with monkeypatch.context() as full, Path("/dev/full").open("wb", buffering=0) as full_disk:
        full.setattr(files, "open", lambda *_, **__: full_disk, raising=False)
        with pytest.raises(OSError) as raised:
            write_files([("report.html", b"later")], tmp_path)
    assert (raised.value.errno, raised.value.filename) == (
        errno.ENOSPC,
        str(tmp_path / "report.html"),
    )
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=0))
    assert Client().get("/health/").status_code == 503
