"""The command, the site, the API and Python have the same limits, and the same log entries."""

import io
import json

import jsonschema
import pytest

import foil
from annotation.models import Rater
from persona_core.errors import FoilError
from persona_site.api.routes import api
from persona_site.models import AllowedModel, Event
from tests.support import planted
from tests.support.commands import command
from tests.support.studies import (
    Visitor,
    campaign_on,
    pair_rows,
    run,
    signed_in_as,
    stored,
    with_token,
    write_rows,
)

pytestmark = pytest.mark.django_db(transaction=True)

FILE = planted.NO_JUDGE.replace(
    "{file: questions.jsonl}", "{generate: arithmetic, limit: 2}"
).replace("sums", "new")
JSON = "application/json"


@pytest.fixture(autouse=True)
def study(tmp_path, scripted, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scripted(planted.script)
    AllowedModel.objects.bulk_create(
        AllowedModel(name=f"openai/{name}") for name in ("writer", "judge", "second")
    )
    return run(stored(tmp_path, 12))


def through(front_end, operation, number):
    """What the front end says, errors included."""
    flags, (page, form), (route, body), method = operation(number)
    try:
        if front_end == "command":
            return command(*flags)
        if front_end == "python":
            return str(method(foil.study("sums")))
    except FoilError as error:
        return str(error)
    client = signed_in_as("a", "admin") if front_end == "site" else with_token("a", "admin")
    address, sent = (
        (f"/studies/sums/{page}", form)
        if front_end == "site"
        else (f"/api/studies/sums/{route}", body)
    )
    if sent is None:
        return b"".join(client.get(address)).decode(errors="replace")
    return client.post(
        address, sent, **{"follow": True} if front_end == "site" else {"content_type": JSON}
    ).text


def inviting(count):
    return (
        ["campaign", "sums", "--invite", count],
        ("campaigns/", CAMPAIGN_FORM | {"invite": count}),
        ("campaigns", {"invite": count}),
        lambda study: study.campaign(invite=count),
    )


def checking(count):
    return (
        ["judge", "sums", "--check", count],
        ("calibration/act/", {"action": "check", "check": count}),
        ("judges", {"check": count}),
        lambda study: study.judge(check=count),
    )


def adding_a_judge(samples):
    options = {"method": "sampling", "samples": samples}
    return (
        ["judge", "sums", "--judge", "openai/second", "--method", "sampling", "--samples", samples],
        ("calibration/act/", {"action": "judge", "model": "openai/second", **options}),
        ("judges", {"judge": "openai/second", **options}),
        lambda study: study.judge("openai/second", **options),
    )


def regrading(_):
    return (
        ["regrade", "sums"],
        ("control/", {"action": "regrade"}),
        ("regrade", {}),
        lambda study: study.regrade(),
    )


def pausing(_):
    return (
        ["pause", "sums"],
        ("control/", {"action": "pause"}),
        ("run/pause", {}),
        lambda study: study.pause(),
    )


def reporting(_):
    return ["report", "sums"], ("report.json", None), ("report", None), lambda study: study.report()


def releasing(_):
    flags = ["release", "sums", "--out", "out"]
    return flags, ("release.zip", None), ("release", None), lambda study: study.release("out")


CAMPAIGN_FORM = {
    "sample": 4,
    "raters": 1,
    "rubric": "degree-of-contrast",
    "consent": "Agree?",
    "warning": "Sums.",
}
FRONT_ENDS = pytest.mark.parametrize("front_end", ["command", "site", "api", "python"])


@FRONT_ENDS
@pytest.mark.parametrize(
    ("operation", "most"), [(inviting, 10_000), (checking, 2000), (adding_a_judge, 50)]
)
def test_a_limit_is_the_same_everywhere(front_end, operation, most):
    assert f"less than or equal to {most}" in through(front_end, operation, most + 1)
    assert not Event.objects.exists() and not Rater.objects.exists()


@FRONT_ENDS
@pytest.mark.parametrize(
    ("operation", "logged"),
    [
        (inviting, "opened campaign"),
        (checking, "started the self-checks of openai/judge"),
        (adding_a_judge, "added the judge openai/second"),
        (regrading, "regraded 0 replies"),
        (pausing, "chose to pause"),
        (reporting, "exported the report"),
        (releasing, "exported a release"),
    ],
)
def test_the_log_entry_is_the_same_everywhere(front_end, operation, logged):
    said = through(front_end, operation, 2)
    assert [event.action.startswith(logged) for event in Event.objects.all()] == [True], said


def closed(schema):
    """So that a field which the schema leaves out is an error."""
    if isinstance(schema, list):
        return [closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    is_record = schema.get("type") == "object" and "properties" in schema
    return ({"additionalProperties": False} if is_record else {}) | {
        key: closed(value) for key, value in schema.items()
    }


def test_the_schema_describes_every_routes_reply(tmp_path, study):
    campaign, client = campaign_on(study, sample=24, raters=2), with_token("a", "admin")
    for _ in range(2):
        Visitor(campaign).rate_all(planted.true_contrast)
    command("judge", "sums", "--check", 4)
    verdict = f"item,rater,kind,score\n{study.items.first().key},j,judge,2\n"
    sent = {
        "questions": ({"file": io.BytesIO(b"question,answer\nOne?,1\n")},),
        "plans": ({"text": FILE}, JSON),
        "studies": ({"text": FILE}, JSON),
        "responses": (
            {
                "file": write_rows(tmp_path / "r.jsonl", pair_rows(1)).open(),
                "factors": "performance,race",
            },
        ),
        "ratings": ({"file": io.StringIO(verdict)},),
        "mask": ({"plan": {"mask": True}}, JSON),
    }
    schema = json.loads(json.dumps(api.get_openapi_schema()))
    for path, methods in schema["paths"].items():
        last = path.rpartition("/")[2]
        name = "mine" if last == "responses" else "sums"
        address = path.format(name=name, action="pause", table="ratings", number=campaign.pk)
        if last == "gate":
            address += "?margin=5"
        for method, operation in methods.items():
            reply = getattr(client, method)(
                address, *(sent.get(last, ({}, JSON)) if method == "post" else ())
            )
            assert reply.status_code == 200, (address, reply.text)
            described = operation["responses"]["200"]["content"][reply["Content-Type"]]["schema"]
            if not reply.streaming:
                jsonschema.validate(
                    reply.json(), closed(described | {"components": schema["components"]})
                )


@pytest.mark.parametrize(
    ("method", "route", "sent", "meant"),
    [
        ("get", "report", ({"grop": "hispanic"},), "group"),
        ("post", "campaigns", ({"plan": {"smaple": 4}}, JSON), "sample"),
        ("post", "judges", ({"judeg": "openai/second"}, JSON), "judge"),
        ("post", "responses", ({"file": io.BytesIO(b"x"), "factor": "race"},), "factors"),
    ],
)
def test_the_api_refuses_a_field_that_it_does_not_know(method, route, sent, meant):
    reply = getattr(with_token("a", "admin"), method)(f"/api/studies/sums/{route}", *sent)
    assert reply.status_code == 422 and f"Did you mean '{meant}'" in reply.text
