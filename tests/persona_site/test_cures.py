"""An error is data, and each front end words its cure."""

import ast
import importlib
import io
import json
import pickle
import re
from pathlib import Path

import pandas as pd
import pytest
from django.apps import apps

import foil
from annotation.campaigns.plan import CampaignPlan
from foil._wording import PYTHON_WORDING
from persona_core import advice
from persona_core.advice import Action, Advice, Option, Place, Wording
from persona_core.errors import FoilError
from persona_site.api.wording import API_WORDING
from persona_site.jobs import queue
from persona_site.management.wording import COMMAND_WORDING
from persona_site.models import AllowedModel, Job
from persona_site.operations import requests
from persona_site.views.wording import SiteWording
from tests.support import planted
from tests.support.campaigns import words
from tests.support.commands import command
from tests.support.studies import signed_in_as, with_token

in_a_database = pytest.mark.django_db(transaction=True)

ROOT = Path(__file__).parents[2]
BELOW_THE_FRONT_ENDS = [
    "persona_core",
    "persona_stats",
    "persona_measures",
    "generation",
    "annotation",
    "judges",
    "persona_reports",
    "persona_site/operations",
]
NO_RESPONSES = "question,answer,said\nWhat is 1 + 1?,2,It is 2.\n"
NO_ANSWERS = "question,response\nWhat is 1 + 1?,It is 2.\n"


def upload(text):
    file = io.BytesIO(text.encode())
    file.name = "replies.csv"
    return file


def nodes_in(folders):
    for folder in folders:
        for path in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                yield path, node


@in_a_database
def test_the_command_names_a_flag(tmp_path):
    (tmp_path / "replies.csv").write_text(NO_RESPONSES)
    with pytest.raises(FoilError, match=r"map it with --column response=NAME\.$"):
        command("import", "responses", tmp_path / "replies.csv", "--study", "s")


@in_a_database
def test_python_names_a_keyword_and_a_data_frames_row():
    with pytest.raises(FoilError) as raised:
        foil.import_responses(pd.read_csv(io.StringIO(NO_RESPONSES)), study="s")
    assert str(raised.value).startswith("The data frame has no column 'response'.")
    assert str(raised.value).endswith('map it with column={"response": "NAME"}.')
    assert (raised.value.code, raised.value.option) == ("missing_column", "column")

    ungradable = pd.DataFrame({"question": ["a", "b"], "answer": ["1", "Paris"], "response": "1"})
    with pytest.raises(
        FoilError, match=r"(?s)^The data frame, row 2, .*argument 'skip_ungradable'"
    ):
        foil.grade(ungradable)


@in_a_database
def test_the_api_names_a_field_and_gives_the_code():
    reply = with_token("a", "admin").post(
        "/api/studies/s/responses", {"file": upload(NO_RESPONSES)}
    )
    problem = reply.json()
    assert reply.status_code == 400
    assert problem["detail"].endswith("map it with the field 'columns' set to 'response=NAME'.")
    assert (problem["code"], problem["option"]) == ("missing_column", "columns")


@in_a_database
def test_the_site_names_a_field_in_errors_and_in_remarks():
    client = signed_in_as("a", "admin")
    refused = client.post("/import/", {"study": "s", "file": upload(NO_RESPONSES)})
    assert "map it with “response=NAME” under Columns." in words(refused)
    previewed = client.post("/import/", {"study": "s", "file": upload(NO_ANSWERS), "preview": 1})
    assert "name it with “answer=NAME” under Columns." in words(previewed)


@in_a_database
def test_a_users_text_that_looks_like_a_flag_is_left_alone():
    text = "question,answer,response\nWhich flag?,pass --rubric,That one.\n"
    page = signed_in_as("a", "admin").post("/import/", {"study": "s", "file": upload(text)})
    assert "'pass --rubric' is not a number" in words(page)


def test_a_value_past_its_limit_names_its_option():
    with pytest.raises(FoilError) as raised:
        requests.RunOptions.of(concurrency=0)
    assert raised.value.option == "concurrency"


def test_advice_keeps_its_parts_through_json_and_pickling():
    message = Advice(Place("a.csv", 3), ": use ", Option("by", "COLUMN"), Action("retry", "s"))
    stored = json.dumps(advice.to_json({"remarks": [message, "plain"]}))
    result = json.loads(stored, object_hook=advice.from_json)
    assert result == {"remarks": [message, "plain"]}
    assert result["remarks"][0].parts == message.parts
    assert pickle.loads(pickle.dumps(FoilError(message))).message.parts == message.parts


@pytest.mark.parametrize("wording", [COMMAND_WORDING, API_WORDING, PYTHON_WORDING, SiteWording()])
def test_every_front_end_words_every_action(wording):
    assert wording.actions.keys() == Wording.actions.keys()


def test_only_the_command_spells_a_flag():
    # These two spell the flags of other programs: bubblewrap and pip.
    spelt = [
        f"{path.name}: {node.value}"
        for path, node in nodes_in(BELOW_THE_FRONT_ENDS)
        if isinstance(node, ast.Constant) and path.name not in ("sandbox.py", "sqlite.py")
        if re.search(r"(?<![\w-])--[a-z]", str(node.value))
    ]
    assert spelt == []


def test_every_option_that_advice_names_exists():
    request_types = [
        value
        for value in vars(requests).values()
        if isinstance(value, type) and issubclass(value, requests.Options)
    ]
    known = {name for request in [*request_types, CampaignPlan] for name in request.model_fields}
    # These are arguments of their own, and no fields of a request.
    known |= {"study", "join"}
    named = {
        node.args[0].value
        for _, node in nodes_in(BELOW_THE_FRONT_ENDS)
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "Option"
        if isinstance(node.args[0], ast.Constant)
    }
    assert "column" in named
    assert named <= known


def test_an_error_can_be_made_from_another():
    assert str(foil.FoilError(ValueError("no such file"))) == "no such file"


@in_a_database
def test_a_job_that_failed_before_errors_had_codes_still_gives_its_cause():
    stored = json.dumps({"message": "The disk is full.", "kind": "JobBroke", "read": None})
    times = {"kept_seconds": 1, "available_at": 0, "created_at": 0}
    Job.objects.create(state="failed", result=stored, **times)
    migration = importlib.import_module("persona_site.migrations.0007_codes_of_failed_jobs")
    migration.give_failures_codes(apps, None)
    with pytest.raises(FoilError, match="The disk is full") as raised:
        queue.result_of(Job.objects.get())
    assert raised.value.code == "job_broke"


@in_a_database
@pytest.mark.parametrize(
    ("option", "value"), [("model", "noslash"), ("judge", "noslash"), ("name", "b a/d")]
)
def test_a_bad_option_is_not_blamed_on_the_study_file(tmp_path, option, value):
    with pytest.raises(FoilError, match=f"^Check the argument '{option}'") as raised:
        foil.plan(planted.write_study(tmp_path), **{option: value})
    assert (raised.value.code, raised.value.option) == ("bad_option", option)


@in_a_database
@pytest.mark.parametrize(
    ("options", "code"),
    [({"column": {"response": "zz"}}, "missing_column"), ({"pair": "persona"}, "bad_option")],
)
def test_an_import_names_the_option_at_fault(options, code):
    with pytest.raises(FoilError) as raised:
        foil.import_responses(pd.read_csv(io.StringIO(NO_ANSWERS)), study="s", **options)
    assert (raised.value.code, raised.value.option) == (code, *options)


@in_a_database
def test_the_editor_names_only_what_it_has():
    client = signed_in_as("a", "admin")
    AllowedModel.objects.create(name="openai/writer")
    form = {"text": planted.NO_JUDGE, "file": upload("foo,bar\n1,2\n")}
    assert "map it with the menus below" in words(client.post("/new/file/", form, follow=True))


@in_a_database
def test_a_bad_model_is_not_blamed_on_the_presets_judge():
    with pytest.raises(FoilError, match=r"^Check --model: 'noslash' does not say"):
        command("plan", "contrast", "--model", "noslash")
