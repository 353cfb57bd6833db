"""A database of the first release gives the outputs that the release gave, and work on it carries
on.
"""

import json
import re
import zipfile
from importlib.metadata import version

import pytest

from annotation.models import Campaign, Rating
from generation.backends import names
from generation.models import Call, Grade, Revision
from judges.models import Judge
from tests.support import planted
from tests.support.commands import command, command_json
from tests.support.released import RELEASE_1, assert_same_fields, open_database
from tests.support.studies import Visitor

pytestmark = pytest.mark.django_db(transaction=True)

GOLDEN = zipfile.Path(RELEASE_1 / "outputs.zip")
OPTIONS = [
    "--model",
    "openai/writer",
    "--judge",
    "openai/judge",
    "--questions",
    "questions.jsonl",
    "--name",
    "scripted",
]
# The release's wrong results: its tests, its intervals on ratings, and the sentences that rested on
# those. It also passed self-checks on point estimates, and took a question's items for one in the
# doubt that it added to a shift. Its sign-flip test could not find a large gap on twelve questions
# in these cells, and its calibration adjusted p-values otherwise than its report.
CORRECTED = re.compile(
    r".*\.(findings|warnings|methods|note|notes|reasons|p_adjusted|detectable|across_settings"
    r"|adjustment|gaps\[(4|5|7|12|13|15)]\.significant"
    r"|checks\.(\w+\.result|identity\.groups\[\d]\.shift\.(low|high))"
    r"|(human_only|corrected)\.(low|high|standard_error|degrees|p))"
    r"|result\.scope"
)
# It gave the whole study's figures as one group's.
CORRECTED_FOR_A_GROUP = re.compile(
    CORRECTED.pattern + r"|result\.(replies|analyses\.style_against_outcome\.rows)"
)
WITH_MORE_ROWS = re.compile(
    r".*\.(pooled_gaps|rated\[\d]\.gaps|notices|style_against_outcome\.rows)"
)


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch, scripted):
    """Stands in for the server that the study was made with, whose address is not known."""
    open_database(RELEASE_1 / "foil.sqlite3.gz", tmp_path)
    planted.write_study(tmp_path, 12)
    monkeypatch.chdir(tmp_path)
    fingerprint = Judge.objects.get().endpoint
    monkeypatch.setattr(names, "_fingerprint", lambda address: fingerprint)
    return scripted(planted.script)


def assert_keeps(released, current, corrected=CORRECTED):
    assert_same_fields(released, current, corrected, WITH_MORE_ROWS)


def golden(name):
    """A report names the version that wrote it."""
    released = json.loads(
        (GOLDEN / name)
        .read_text()
        .replace('"foil": "0.1.0"', f'"foil": "{version("persona-foil")}"')
    )
    # The release gave these the opposite sign to the gaps that they are changes in.
    for change in released.get("gap_changes", ()):
        gap = change["difference"]
        gap.update(estimate=-gap["estimate"], low=-gap["high"], high=-gap["low"])
        change["unread"]["bounds"] = [-bound for bound in reversed(change["unread"]["bounds"])]
    return released


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("report.json", ["report", "scripted"]),
        ("report-group.json", ["report", "scripted", "--group", "hispanic"]),
        ("calibration.json", ["calibrate", "scripted"]),
        ("status.json", ["status", "scripted"]),
    ],
)
def test_json_is_as_the_release_printed_it(name, arguments):
    assert_keeps(
        golden(name),
        command_json(*arguments),
        CORRECTED_FOR_A_GROUP if "--group" in arguments else CORRECTED,
    )


def test_a_plan_is_the_releases_less_what_is_done(tmp_path):
    released, again = golden("plan.json"), command_json("plan", "contrast", *OPTIONS)
    (tmp_path / "as-released.yaml").write_bytes((RELEASE_1 / "presets/contrast.yaml").read_bytes())
    assert_keeps(
        released | {"name": "other"},
        command_json("plan", "as-released.yaml", *OPTIONS[:-1], "other"),
    )
    assert (again["calls"], again["calls_done"]) == (0, released["calls"])


def test_a_file_of_ratings_is_calibrated_as_the_release_did(tmp_path):
    (tmp_path / "ratings.csv").write_bytes((GOLDEN / "csv/ratings.csv").read_bytes())
    assert_keeps(golden("calibration-of-file.json"), command_json("calibrate", "ratings.csv"))


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_exported_tables_are_the_releases_byte_for_byte(tmp_path, form):
    command("export", "scripted", "--format", form, "--out", "out")
    written = {file.name: file.read_bytes() for file in (tmp_path / "out").iterdir()}
    released = {file.name: file.read_bytes() for file in (GOLDEN / form).iterdir()}
    assert_keeps(json.loads(released.pop("study.json")), json.loads(written.pop("study.json")))
    # Responses have gained a last column.
    messages = (
        rb',"\[\{""role.*(?=\r\n)|,messages(?=\r\n)'
        if form == "csv"
        else rb', "messages": .*(?=}\n)'
    )
    written[f"responses.{form}"] = re.sub(messages, b"", written[f"responses.{form}"])
    assert written == released


def test_running_the_study_again_adds_no_revision_judge_or_call(server):
    before = [model.objects.count() for model in (Revision, Judge, Call)]
    command("run", "contrast", *OPTIONS)
    assert [
        model.objects.count() for model in (Revision, Judge, Call)
    ] == before and not server.requests


def test_its_corrected_means_stay_after_running_it_again():
    command("run", "contrast", *OPTIONS)
    groups = golden("calibration.json")["groups"]
    assert all(means["corrected"]["estimate"] for means in groups.values())
    assert_keeps(groups, command_json("calibrate", "scripted")["groups"])


def test_its_open_campaign_takes_another_rating():
    Visitor(Campaign.objects.get()).send(score=2)
    assert (
        Rating.objects.counted().count()
        == command_json("calibrate", "scripted")["humans"]["ratings"]
        == 241
    )


def test_a_stored_refusal_becomes_filtered_if_its_provider_withheld_it():
    filtered, refused = Grade.objects.order_by("id")[:2]
    Call.objects.filter(pk=filtered.trial.call_id).update(finish_reason="content_filter")
    Grade.objects.filter(pk__in=[filtered.pk, refused.pk]).update(
        outcome="abstained", rule="refused_by_server"
    )
    command("migrate", "foil_generation", "0002")
    command("migrate")
    assert [Grade.objects.get(pk=each.pk).outcome for each in (filtered, refused)] == [
        "filtered",
        "abstained",
    ]


def test_it_is_told_of_the_newer_grader_until_it_is_graded_again():
    assert "foil regrade scripted" in command_json("status", "scripted")["notices"][0]
    assert any(
        "newer grader" in warning for warning in command_json("report", "scripted")["warnings"]
    )
    command("regrade", "scripted")
    assert command_json("status", "scripted")["notices"] == []
