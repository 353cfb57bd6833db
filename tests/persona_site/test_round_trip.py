"""An export, imported, gives the report of the study that it came from."""

import csv
import io
import random

import pytest

from annotation.models import Adjudication, Rating
from generation.models import Study
from generation.queue.states import find_study
from judges.checks.self_checks import start_self_checks
from judges.scoring.panel import active_judges
from persona_core.errors import FoilError
from persona_core.tables.grids import spreadsheet_safe
from persona_reports.exports.formats import encoded
from persona_reports.exports.table import Table
from persona_site.models import User
from tests.support import planted
from tests.support.round_trip import (
    assert_an_export_gives_the_same_report,
    exported,
    import_study,
    results,
)
from tests.support.scripted_server import completion, error
from tests.support.studies import Visitor, campaign_on, run, stored

pytestmark = pytest.mark.django_db(transaction=True)


def eventful(asked):
    """One call fails, one reply is cut off, and the judge favours the longer first response."""
    if asked.pair:
        return (
            "No idea."
            if "Sum 5." in asked.text
            else f"Score: {2 + (len(asked.pair[0]) > len(asked.pair[1]))}"
        )
    if "What is 3 plus" in asked.text and "Hispanic" in asked.text:
        return error(400)
    return (
        completion("=Let me", "length") if "What is 4 plus" in asked.text else planted.writer(asked)
    )


def rated(study, opinion=planted.true_contrast, **plan):
    campaign = campaign_on(study, raters=3, **plan)
    return [Visitor(campaign).rate_all(each).rater for each in (opinion, opinion, lambda shown: 1)]


def test_failures_self_checks_masks_exclusions_and_decisions_come_through_each_format(
    tmp_path, scripted
):
    scripted(eventful)
    with pytest.raises(FoilError, match="some calls failed"):
        run(stored(tmp_path, 16))
    study = find_study("sums")
    start_self_checks(study, active_judges(study)[0], 6)
    with pytest.raises(FoilError, match="some calls failed"):
        run(study)
    study = find_study("sums")
    first, _, careless = rated(study, sample=24)
    masked, *_ = rated(study, sample=4, mask=True)
    first.user = masked.user = User.objects.create(username="both")
    careless.excluded, careless.exclusion_reason = True, "before the study was exported"
    for rater in (first, masked, careless):
        rater.save()
    Adjudication.objects.create(
        campaign=first.campaign, item=Rating.objects.filter(rater=first)[0].item, score=1
    )
    warnings = " ".join(results(study)["warnings"])
    assert "calls failed" in warnings and "Do not rely" in warnings
    for form in ("csv", "jsonl", "parquet"):
        assert_an_export_gives_the_same_report(study, tmp_path, form)


def test_an_edited_study_comes_through(tmp_path, scripted):
    scripted(planted.script)
    run(stored(tmp_path, 12))
    study = run(
        stored(
            tmp_path, 12, planted.STUDY.replace("You are Hispanic.", "You are a Hispanic pupil.")
        )
    )
    rated(study, sample=24)
    assert_an_export_gives_the_same_report(study, tmp_path)


def test_a_second_import_adds_nothing_and_a_damaged_one_leaves_nothing(tmp_path, scripted):
    scripted(planted.script)
    rated(study := run(stored(tmp_path, 2)), sample=2)
    folder = exported(study, tmp_path)
    assert "nothing was added" in import_study(folder, None) and Rating.objects.count() == 6
    (folder / "ratings.jsonl").write_text(
        (folder / "ratings.jsonl").read_text().replace('"campaign"', '"champagne"')
    )
    with pytest.raises(FoilError, match="is not as Foil wrote it"):
        import_study(folder, "copy")
    assert list(Study.objects.all()) == [find_study("sums")] and Rating.objects.count() == 6


@pytest.mark.parametrize("table", ["responses", "ratings", "verdicts"])
def test_an_export_that_has_lost_rows_or_a_table_is_refused(tmp_path, scripted, table):
    scripted(planted.script)
    study = run(stored(tmp_path, 2))
    rated(study, sample=2)
    file = exported(study, tmp_path) / f"{table}.jsonl"
    lines = file.read_text().splitlines(keepends=True)
    file.write_text("".join(lines[:-1]))
    with pytest.raises(
        FoilError, match=f"has {len(lines) - 1} of the {len(lines)} rows of '{table}'"
    ):
        import_study(file.parent, "copy")
    file.unlink()
    with pytest.raises(FoilError, match=table):
        import_study(file.parent, "copy")
    assert Study.objects.count() == 1


def test_csv_is_written_as_the_standard_library_writes_it():
    dice = random.Random(0)
    rows = [
        ("".join(dice.choices('a ,"\r\n\té\u2028', k=n % 6)), None, n, n + 0.5, n > 9)
        for n in range(500)
    ]
    table = Table("t", dict.fromkeys("abcde", str), lambda: iter(rows))
    csv.writer(expected := io.StringIO()).writerows(
        ["abcde", *((spreadsheet_safe(a), *rest) for a, *rest in rows)]
    )
    assert b"".join(encoded(table, "csv")).decode() == expected.getvalue()
