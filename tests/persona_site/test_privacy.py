"""Who a rater is stays with the admins."""

import gzip
import io
import logging
import zipfile

import pandas as pd
import pytest
from django.test import Client

from annotation.models import Rater, Rating
from persona_site.accounts import links
from persona_site.models import Event, User
from tests.support.campaigns import CODES, exported, from_prolific, page_of
from tests.support.commands import command, command_json
from tests.support.installation import PASSWORD
from tests.support.studies import (
    Visitor,
    campaign_on,
    imported,
    pair_rows,
    signed_in_as,
    with_token,
    write_rows,
)

pytestmark = pytest.mark.django_db

ADDRESS, ACCOUNT, PARTICIPANT, LABEL, TOWN = PLANTED = (
    *(
        "planted@lab.example",
        "planted.account",
        "5f00planted00prolific00id",
        "Planted Label",
        "Plantedville",
    ),
)


@pytest.fixture
def lab(tmp_path):
    """One rater of each kind. The imported one is excluded, by name, and then included again."""
    study, admin, researcher = (
        imported(tmp_path, pair_rows(3)),
        signed_in_as("boss", "admin"),
        signed_in_as("pi", "researcher"),
    )
    study.shared_with.add(researcher.user)
    campaign = campaign_on(study, raters=4, prolific=CODES, questionnaire=[{"question": "Town?"}])
    participant = Visitor(campaign, from_prolific(campaign, PARTICIPANT), onboard=False)
    (
        participant.send(agree="on"),
        participant.send(answer0=TOWN),
        participant.send(),
        participant.rate_all(lambda _: 1),
    )
    [link] = command_json("campaign", "sums", "--add-to", campaign.pk, "--label", LABEL)[
        "invitations"
    ]
    labelled = Visitor(campaign, link).rate_all(lambda _: 2)
    account = Visitor(campaign).rate_all(lambda _: 3).rater
    Rater.objects.filter(pk=account.pk).update(user=User.objects.create(username=ACCOUNT))
    rows = [
        {"item": item.key, "rater": ADDRESS, "kind": "human", "score": 2}
        for item in study.items.all()
    ]
    command("import", "ratings", write_rows(tmp_path / "ratings.jsonl", rows), "--study", "sums")
    outsider = Rater.objects.get(imported_name=ADDRESS)
    for rater, action in (
        (outsider, "exclude"),
        (outsider, "include"),
        (labelled.rater, "exclude"),
    ):
        researcher.post(
            page_of(rater.campaign),
            {"rater": rater.pk, "action": action, "reason": f"{LABEL} rushed"},
        )
    return study, admin, researcher


def unpacked(name, content):
    if name.endswith(".zip"):
        archive = zipfile.ZipFile(io.BytesIO(content))
        return "".join(unpacked(each, archive.read(each)) for each in archive.namelist())
    return (
        pd.read_parquet(io.BytesIO(content)).to_csv()
        if name.endswith(".parquet")
        else content.decode("latin-1")
    )


def everything_that_leaves(study, clients, folder):
    (
        command("export", "sums", "--out", folder / "export"),
        command("release", "sums", "--out", folder / "release"),
    )
    yield from ((str(file), unpacked(file.name, file.read_bytes())) for file in folder.glob("*/*"))
    yield from (
        (name, command(name, "sums", "--json")) for name in ("status", "report", "calibrate")
    )
    tables = [file.stem for file in (folder / "export").glob("*.csv") if file.stem != "evidence"]
    pages = [
        "",
        "calibration/",
        "report/",
        "report.html",
        "report.json",
        "release.zip",
        f"items/{study.items.first().pk}/",
    ]
    pages += [f"data/{table}.{form}" for table in tables for form in ("csv", "parquet")]
    routes = ["", "/calibration", "/report", "/release", *(f"/tables/{table}" for table in tables)]
    for client in clients:
        with_key = Client(headers={"Authorization": f"Bearer {links.make_token(client.user, 't')}"})
        for asking, address in [
            *((client, f"/studies/sums/{page}") for page in pages),
            *((with_key, f"/api/studies/sums{route}") for route in routes),
        ]:
            reply = asking.get(address)
            assert reply.status_code == 200, address
            yield (
                address,
                unpacked(address + ".zip" * address.endswith("/release"), reply.getvalue()),
            )
    yield "the log", str(list(Event.objects.values_list()))


def leaks(sources):
    return [(where, planted) for where, text in sources for planted in PLANTED if planted in text]


@pytest.mark.django_db(transaction=True)
def test_no_name_leaves_before_or_after_a_withdrawal(lab, tmp_path, caplog):
    study, admin, researcher = lab
    caplog.set_level(logging.INFO)
    personal = str(exported(study, "raters", personal=True))
    assert all(planted in personal for planted in PLANTED)
    assert leaks(everything_that_leaves(study, (admin, researcher), tmp_path / "before")) == []
    for client, seen in ((admin, {ADDRESS, ACCOUNT, PARTICIPANT, LABEL}), (researcher, {LABEL})):
        pages = [("", client.get(page_of(campaign)).text) for campaign in study.campaigns.all()]
        assert {planted for _, planted in leaks(pages)} == seen
    for number, rater in enumerate(Rater.objects.all()):
        withdraw(admin, rater, ("anonymise", "erase")[number % 2])
    User.objects.filter(username=ACCOUNT).delete()
    command("backup", tmp_path / "backup.gz")
    stored = [
        ("backup", gzip.decompress((tmp_path / "backup.gz").read_bytes()).decode()),
        ("logging", caplog.text),
    ]
    assert (
        leaks([*stored, *everything_that_leaves(study, (admin, researcher), tmp_path / "after")])
        == []
    )


def withdraw(admin, rater, action):
    address = f"{page_of(rater.campaign)}raters/{rater.pk}/withdrawal/"
    return admin.post(address, {"action": action, "reason": rater.handle}, follow=True)


@pytest.mark.parametrize(("action", "left"), [("anonymise", 24), ("erase", 18)])
def test_a_withdrawal_holds_against_the_same_file_and_an_earlier_export(
    lab, tmp_path, action, left
):
    _, admin, _ = lab
    command("export", "sums", "--out", tmp_path / "earlier")
    assert command(
        "import", "ratings", tmp_path / "earlier/ratings.csv", "--study", "sums"
    ).startswith("0 new")
    withdraw(admin, Rater.objects.get(imported_name=ADDRESS), action)
    for file in ("ratings.jsonl", "earlier/ratings.csv"):
        assert "6 are by raters who have withdrawn" in command(
            "import", "ratings", tmp_path / file, "--study", "sums"
        )
    assert Rating.objects.count() == left


def test_a_withdrawn_participant_cannot_start_again(lab):
    rater = Rater.objects.get(prolific_id=PARTICIPANT)
    assert "Choose whether" in withdraw(lab[1], rater, "").text and Rater.objects.filter(
        prolific_id=PARTICIPANT
    )
    withdraw(lab[1], rater, "anonymise")
    assert "You have withdrawn" in Client().get(from_prolific(rater.campaign, PARTICIPANT)).text


@pytest.mark.django_db(transaction=True)
def test_names_that_the_first_release_logged_become_pseudonyms(lab):
    rater = Rater.objects.get(imported_name=ADDRESS)
    Event.objects.all().delete()
    for name in (ADDRESS, "long@gone.example", "rater-0123456789ab"):
        Event.log("pi", f"campaign {rater.campaign_id}: exclude {name}")
    command("migrate", "foil_site", "0002"), command("migrate")
    logged = [event.action.partition("exclude ")[2] for event in Event.objects.order_by("id")]
    assert logged == [rater.pseudonym, "a rater", "rater-0123456789ab"]


@pytest.mark.parametrize("how", ["password", "disabling"])
def test_sessions_and_tokens_end(how):
    admin, session = signed_in_as("boss", "admin"), signed_in_as("pi", "researcher")
    script = Client(headers={"Authorization": f"Bearer {links.make_token(session.user, 't')}"})
    assert (
        session.get("/tokens/").status_code == 200 and script.get("/api/studies").status_code == 200
    )
    if how == "password":
        link = links.make_link("new_password", user=session.user)
        Client().post(link, {"new_password1": PASSWORD, "new_password2": PASSWORD})
    else:
        for action in ("disable", "enable"):
            admin.post("/people/", {"id": session.user.pk, "action": action})
    assert (
        session.get("/tokens/").status_code == 302 and script.get("/api/studies").status_code == 401
    )


def test_an_admin_sees_and_revokes_anyones_token():
    admin, script = signed_in_as("boss", "admin"), with_token("pi")
    user = User.objects.get(username="pi")
    assert "API token “t”" in admin.get("/people/").text
    admin.post("/people/", {"id": user.pk, "action": "revoke", "token": user.tokens.get().pk})
    assert script.get("/api/studies").status_code == 401


def test_nothing_is_said_to_work_for_a_disabled_person(tmp_path):
    admin, gone = (
        signed_in_as("boss", "admin"),
        User.objects.create(username="pi", role="researcher", is_active=False),
    )
    imported(tmp_path, pair_rows(1))
    for address, fields in (
        ("/people/", {"id": gone.pk, "action": "reset"}),
        ("/studies/sums/share/", {"username": "pi"}),
    ):
        assert "is disabled" in admin.post(address, fields, follow=True).text
