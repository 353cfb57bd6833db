import pytest

from generation.importing.options import ImportOptions
from generation.importing.writing import import_responses
from generation.models import Call, Item, Study, Trial
from generation.queue.states import find_study
from persona_core.errors import FoilError
from persona_reports.build import build_report
from tests.support.studies import imported, pair_rows, write_rows

pytestmark = pytest.mark.django_db


def pairs(count, **changes):
    return [
        {"id": f"{n:03}", "question": "Q?", "response_a": f"a{n}", "response_b": "b"} | changes
        for n in range(count)
    ]


def test_importing_again_adds_nothing_and_a_longer_file_adds_the_rest(tmp_path):
    imported(tmp_path, pair_rows(3))
    for questions, added in ((3, 0), (5, 8)):
        done = import_responses(
            write_rows(tmp_path / "more", pair_rows(questions)), ImportOptions("sums")
        )
        assert (done.added, done.already_there) == (added, 12)
    assert (Trial.objects.count(), Item.objects.count(), find_study("sums").design.group) == (
        20,
        10,
        "race",
    )


def test_partners_that_arrive_in_two_files_are_paired(tmp_path):
    rows = list(pair_rows(2))
    imported(tmp_path, rows[:2] + rows[2::2])
    assert Item.objects.count() == 1
    assert Item.objects.current(imported(tmp_path, rows[1::2])).count() == 4


def test_a_dry_run_and_a_bad_last_row_store_nothing(tmp_path):
    options = ImportOptions("sums", ["performance", "race"], dry_run=True)
    assert import_responses(write_rows(tmp_path / "good", pair_rows(300)), options).added == 1200
    with pytest.raises(FoilError, match="line 1201, column 'race': is empty"):
        imported(tmp_path, [*pair_rows(300), next(pair_rows(1)) | {"race": ""}])
    assert not Study.objects.exists() and not Call.objects.exists()


def test_a_stored_reply_is_never_overwritten(tmp_path):
    imported(tmp_path, pair_rows(1))
    with pytest.raises(FoilError, match="line 1: the study already holds a different reply"):
        imported(tmp_path, [next(pair_rows(1)) | {"response": "Other."}])


def test_an_import_that_is_killed_shows_nothing_and_is_cleared_by_the_next(tmp_path, monkeypatch):
    imported(tmp_path, pair_rows(1))
    with monkeypatch.context() as killed, pytest.raises(KeyboardInterrupt):
        killed.setattr("generation.pipeline.stages._sweep", lambda stage: None)
        killed.setattr(
            "persona_core.database.refresh_statistics",
            lambda *models: (_ for _ in ()).throw(KeyboardInterrupt),
        )
        imported(tmp_path, pair_rows(300))
    assert Trial._base_manager.count() > 4 and build_report(find_study("sums"))["replies"] == 4
    assert (
        build_report(imported(tmp_path, pair_rows(2)))["replies"]
        == Trial._base_manager.count()
        == 8
    )


def test_ready_made_pairs_keep_their_ids_and_are_not_graded(tmp_path):
    study = imported(tmp_path, pairs(3) + pairs(2), factors=[])
    assert [(item.key, item.responses) for item in study.items.order_by("key")][2] == (
        "002",
        ["a2", "b"],
    )
    assert study.items.count() == 3 and build_report(study)["accuracy"] == []
    for changed in ({"response_b": "c"}, {"question": "Other?"}):
        with pytest.raises(FoilError, match="Give it a new id"):
            imported(tmp_path, pairs(1, **changed), factors=[])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"factors": ["rase"]}, "no column 'rase'"),
        (
            {"factors": ["race"], "compare": {"race": "hispnic"}},
            "“compare”: .*Did you mean 'hispanic'",
        ),
        ({"factors": ["race"], "group": "performance"}, "“group”: there is no factor"),
        ({"factors": ["race"], "name": "../x"}, "cannot name a study"),
    ],
)
def test_a_wrong_option_is_explained(tmp_path, options, message):
    with pytest.raises(FoilError, match=message):
        imported(tmp_path, pair_rows(1), **options)
