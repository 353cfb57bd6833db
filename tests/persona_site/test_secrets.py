"""Links, tokens and passwords: who can use them, and where they can be read."""

import logging
import re

import pytest
from axes.models import AccessAttempt
from django.contrib.sessions.models import Session
from django.test import Client

from persona_site.accounts import links, sealing
from persona_site.installation.logs import NoSecrets, without_secrets
from persona_site.models import AccountLink, SentForm, User
from tests.support.campaigns import words
from tests.support.commands import command
from tests.support.installation import PASSWORD
from tests.support.raters import hidden_fields
from tests.support.searching import find
from tests.support.studies import signed_in_as

pytestmark = pytest.mark.django_db

TOKEN = "Ab3_dEf-hijklmnopqrstuvwxyz01234"


def link_made_by(admin, **form):
    return re.search(r"http\S+/welcome/[\w-]+/", admin.post("/people/", form, follow=True).text)[0]


@pytest.fixture
def admins():
    return signed_in_as("boss", "admin"), signed_in_as("leaver", "admin")


@pytest.mark.parametrize(
    "changes",
    [
        [{"action": "disable"}, {"action": "enable"}],
        [{"action": "role", "role": "researcher"}, {"action": "role", "role": "admin"}],
    ],
)
def test_an_admins_links_end_for_good_with_their_authority(admins, changes):
    boss, leaver = admins
    theirs = (
        link_made_by(leaver, action="invite", role="admin"),
        link_made_by(leaver, action="reset", id=boss.user.pk),
    )
    kept = link_made_by(boss, action="invite", role="annotator")
    page = words(boss.get("/people/"))
    assert "Invited admin leaver" in page and "New password for boss leaver" in page
    for change in changes:
        boss.post("/people/", {"id": leaver.user.pk, **change})
        assert [Client().get(link).status_code for link in (*theirs, kept)] == [403, 403, 200]


@pytest.mark.django_db(transaction=True)
def test_an_upgrade_finds_who_made_each_link_and_drops_waiting_messages(admins):
    boss, leaver = admins
    theirs, kept = (link_made_by(admin, action="invite", role="admin") for admin in (leaver, boss))
    User.objects.filter(username="leaver").update(is_active=False)
    session = boss.session
    session["_messages"] = TOKEN
    session.save()
    command("migrate", "foil_site", "0004")
    command("migrate")
    assert AccountLink.objects.get().made_by == boss.user
    assert [Client().get(link).status_code for link in (theirs, kept)] == [403, 200]
    assert "_messages" not in boss.session and boss.get("/people/").status_code == 200


@pytest.mark.django_db(transaction=True)
def test_changepassword_lifts_the_lock_and_ends_the_old_access(monkeypatch):
    admin = signed_in_as("boss", "admin")
    script = Client(headers={"Authorization": f"Bearer {links.make_token(admin.user, 't')}"})
    invitation = link_made_by(admin, action="invite", role="admin")
    for _ in range(5):
        refused = Client().post("/sign-in/", {"username": "boss", "password": "wrong"})
    assert refused.status_code == 429 and AccessAttempt.objects.exists()
    monkeypatch.setattr("getpass.getpass", lambda prompt: PASSWORD)
    command("changepassword", "boss")
    assert Client().post("/sign-in/", {"username": "boss", "password": PASSWORD}).status_code == 302
    assert (
        script.get("/api/studies").status_code == 401 and admin.get("/people/").status_code == 302
    )
    assert Client().get(invitation).status_code == 403


@pytest.mark.parametrize("has_a_key", [True, False])
def test_a_waiting_message_can_be_read_only_by_its_browser(has_a_key):
    admin = signed_in_as("boss", "admin")
    form = hidden_fields(admin.get("/tokens/").text)
    if not has_a_key:
        del admin.cookies[sealing.COOKIE]
    admin.post("/tokens/", form)
    stored = str([*Session.objects.values_list(), *SentForm.objects.values_list()]).encode()
    token = re.search(r"foil_[\w-]{43}", admin.get("/tokens/").text)[0]
    assert (
        find({"token": token, "key": admin.cookies[sealing.COOKIE].value}, {"database": stored})
        == []
    )

    admin.post("/tokens/", {})
    admin.cookies[sealing.COOKIE] = "damaged"
    page = admin.get("/tokens/")
    assert page.status_code == 200 and "shown only now" not in page.text


@pytest.mark.parametrize(
    ("line", "logged"),
    [
        (f"Service Unavailable: /join/{TOKEN}/", "Service Unavailable: /join/[hidden]"),
        ("GET /prolific/cut-short/?PROLIFIC_PID=5f00 HTTP/1.1", "GET /prolific/[hidden] HTTP/1.1"),
        (f"/sign-in/?next=%2Fwelcome%2F{TOKEN}%2F", "/sign-in/?next=%2Fwelcome%2F[hidden]"),
        (f"KeyError: '{TOKEN}'", "KeyError: '[hidden]'"),
        (f"Bearer foil_{TOKEN}{TOKEN[:11]}", "Bearer foil_[hidden]"),
        (
            "null value\nDETAIL:  Failing row contains (1, Ada\nrushed).",
            "null value\nDETAIL:  [hidden]",
        ),
        ("foil_annotation_rater 0123456789abcdef0123456789abcdef", None),
    ],
)
def test_what_the_log_hides(line, logged):
    assert without_secrets(line) == (logged or line)


@pytest.mark.parametrize("name", ["gunicorn.error", "uvicorn.error", "django.request"])
def test_each_servers_log_is_filtered_with_its_tracebacks(name):
    logger = logging.getLogger(name)
    handler = next(handler for handler in logging.getLogger().handlers if handler.name == "console")
    error = ValueError(f"/welcome/{TOKEN}/")
    record = logger.makeRecord(
        name, logging.ERROR, "", 0, "At %s", (f"/join/{TOKEN}/",), (ValueError, error, None)
    )
    # Gunicorn's records never reach the root logger's handler.
    filters = logger.filters if name.startswith("gunicorn") else handler.filters
    next(found for found in filters if isinstance(found, NoSecrets)).filter(record)
    assert logging.Formatter().format(record) == "At /join/[hidden]\nValueError: /welcome/[hidden]"
