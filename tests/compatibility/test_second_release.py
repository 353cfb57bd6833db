"""The second release's keys and outputs are today's, and work on its database carries on."""

import json
import re
import zipfile
from importlib.metadata import version

import pytest

from annotation.models import Campaign, Rating
from generation.backends import names
from generation.models import Call, Condition, Item, Revision, Study
from judges.models import Judge, Verdict
from tests.support import release_2, role_play
from tests.support.commands import command, command_json
from tests.support.release_2 import RELEASE_2
from tests.support.released import assert_same_fields, open_database
from tests.support.studies import Visitor

pytestmark = pytest.mark.django_db(transaction=True)

OUTPUTS = zipfile.Path(RELEASE_2 / "outputs.zip")
STUDIES = RELEASE_2 / "studies"
KEYED_MODELS = (Revision, Condition, Judge, Item, Call)
# The release decided self-checks on point estimates. So it failed the second judge of "talk" on two
# items, and its verdict and the report's warning rested on that. The intervals that now decide
# them are for the study's items, and never have no width.
CORRECTED = re.compile(
    r".*\.(checks\.[\w ]+\.result|reasons)"
    r"|.*\.checks\.(position\.first_shown|identical\.ties|label order\.same_score)\.(low|high)"
    r"|result\.(warnings|rated\[1]\.(failed_checks|validation\.verdict))"
    r"|result\.judges\.openai/judge \(in-character\)\.verdict"
    # Its intervals of groups' mean ratings were symmetric, and wider than their errors need.
    r"|.*\.pooled\[\d+](\.labels\.\w+)?\.(human_only|corrected)\.(low|high)"
    # Each of its measures had an error rate of its own, and its sentences had no scope or bound.
    r"|.*\.(findings|methods|note|adjustment|error_rate|detectable|(judge_only_)?p_adjusted)"
    # It called every reply a model's role-play, though people may have written imported ones.
    r"|result\.scope"
    # It counted near-copies as different replies, and a last turn that may have ended a talk.
    r"|result\.words"
    r"|.*\.(lead\.judge_only|drift\.rows\[\d]\.judge_only)\.(low|high|n)"
)
# It gave a judge's shares and win rates a t interval, which for eight in eight began at 85%.
WITH_JUDGES_SHARES = re.compile(rf"{CORRECTED.pattern}|.*\.judge_only\.(low|high)")
# A plan's ceiling has the later rounds of the self-checks, which are calls to the judge. The
# questions that it asks for allow for accuracy having only its share of the error rate.
WITH_LATER_ROUNDS = re.compile(
    r"result\.(calls|tokens|by_model\[2]\.(calls|prompt_tokens|completion_tokens))"
    r"|result\.power\.accuracy\[\d]\.questions_needed"
)
each_study = pytest.mark.parametrize("study", ["stage", "talk"])


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch, scripted):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(names, "_fingerprint", lambda address: release_2.FINGERPRINT)
    return scripted(release_2.script)


@pytest.fixture
def database(tmp_path):
    open_database(RELEASE_2 / "foil.sqlite3.gz", tmp_path)


def assert_as_released(text, current, *corrected):
    """Compare with a released JSON file, whose reports name the version that wrote them."""
    text = re.sub(r'"foil": "[^"]*"', f'"foil": "{version("persona-foil")}"', text)
    assert_same_fields(json.loads(text), current, *corrected)


def stored_keys(study):
    return [
        set(model.objects.filter(study__name=study).values_list("key", flat=True))
        for model in KEYED_MODELS
    ]


def keys_of_self_checks(study):
    """Return the key of each call for a self-check, by what the judge was shown."""
    verdicts = Verdict.objects.filter(judge__study__name=study).exclude(variant="")
    verdicts = verdicts.exclude(variant__startswith="masked")
    rows = verdicts.values_list("judge__key", "item__key", "variant", "order", "call__key")
    return {tuple(shown): key for *shown, key in rows}


def test_every_kind_of_key_is_as_the_release_made_it():
    assert release_2.every_key() == json.loads((RELEASE_2 / "keys.json").read_text())


@pytest.mark.parametrize(
    ("study", "group", "second_rubric"),
    [("stage", "monk", "better"), ("talk", "hispanic", "in-character")],
)
def test_json_is_as_the_release_printed_it(database, study, group, second_rubric):
    commands = {
        "report.json": ["report", study],
        "report-group.json": ["report", study, "--group", group],
        "calibration.json": ["calibrate", study],
        "calibration-2.json": ["calibrate", study, "--rubric", second_rubric],
        "status.json": ["status", study],
    }
    corrected = WITH_JUDGES_SHARES if study == "stage" else CORRECTED
    for file, arguments in commands.items():
        assert_as_released(
            (OUTPUTS / study / file).read_text(), command_json(*arguments), corrected
        )


def test_a_judges_share_has_wilsons_interval(database):
    win_rate = command_json("report", "stage")["rated"][0]["cells"][0]["judge_only"]
    assert (win_rate["estimate"], win_rate["n"]) == (1, 8)
    assert win_rate["low"] == pytest.approx(8 / (8 + 1.959964**2))


@each_study
def test_a_plan_is_as_the_release_printed_it(study):
    released = (OUTPUTS / study / "plan.json").read_text()
    plan = command_json("plan", STUDIES / study / "study.yaml")
    assert_as_released(released, plan, WITH_LATER_ROUNDS)
    # The release planned one round of two items, and the last round has sixteen.
    assert plan["calls"] - json.loads(released)["calls"] == plan["self_checks"]["calls"] * 14 / 16


@each_study
def test_exported_tables_are_the_releases_byte_for_byte(database, tmp_path, study):
    for form in ("csv", "jsonl"):
        command("export", study, "--format", form, "--out", form)
        written = {file.name: file.read_bytes() for file in (tmp_path / form).iterdir()}
        released = {file.name: file.read_bytes() for file in (OUTPUTS / study / form).iterdir()}
        assert_as_released(
            released.pop("study.json").decode(), json.loads(written.pop("study.json"))
        )
        assert written == released


@each_study
def test_running_a_study_again_makes_no_call(database, server, study):
    before = stored_keys(study)
    command("run", STUDIES / study / "study.yaml")
    assert stored_keys(study) == before
    assert not server.requests


@each_study
def test_a_fresh_run_stores_the_keys_that_the_release_stored(tmp_path, study):
    command("run", STUDIES / study / "study.yaml")
    # The release drew other items for its self-checks, so these take in every item.
    command("judge", study, "--check", 2000)
    *fresh, fresh_calls = stored_keys(study)
    fresh_checks = keys_of_self_checks(study)
    open_database(RELEASE_2 / "foil.sqlite3.gz", tmp_path)
    *released, released_calls = stored_keys(study)
    assert fresh == released
    assert fresh_calls == released_calls | set(fresh_checks.values())
    assert keys_of_self_checks(study).items() <= fresh_checks.items()


def test_conversations_stopped_half_way_carry_on_and_no_turn_is_paid_for_again(
    database, server, tmp_path
):
    calls = Call.objects.filter(study__name="halfway")
    answered = calls.filter(state=Call.State.DONE).count()
    unlimited = (STUDIES / "halfway/study.yaml").read_text().replace("calls: 26", "calls: 1000")
    (tmp_path / "study.yaml").write_text(unlimited)
    (tmp_path / "questions.csv").write_bytes((STUDIES / "halfway/questions.csv").read_bytes())
    command("run", "study.yaml")
    study = Study.objects.get(name="halfway")
    assert study.state == "finished"
    assert [len(trial.turns) for trial in study.trials.all()] == [15] * 4
    assert 0 < answered < 4 * 13
    assert len(server.requests) == calls.count() - answered


def test_its_open_campaign_takes_another_rating(database):
    before = Rating.objects.counted().count()
    rater = Visitor(Campaign.objects.order_by("id").first())
    rater.send(**role_play.form_for(rater.shown))
    assert Rating.objects.counted().count() == before + 1
