import re
import subprocess
import sys

import pytest
from django.test import Client
from django.urls import get_resolver, reverse

from annotation.rating import invitations
from generation.studyfile.spec import JudgeSpec
from judges.scoring.panel import add_judge
from persona_site.accounts import links
from persona_site.accounts.access import RULES
from persona_site.jobs import queue
from persona_site.models import AccountLink, Event, User
from persona_site.operations import downloads
from persona_site.operations.requests import ExportOptions
from tests.support.installation import PASSWORD
from tests.support.studies import Visitor, campaign_on, imported, pair_rows

pytestmark = pytest.mark.django_db

EVERYONE = {"anonymous", "rater", "annotator", "outsider", "teammate", "owner", "admin"}
TEAM = {"teammate", "owner", "admin"}
# Stated here, apart from the code, so that a new route fails until somebody has decided who may
# reach it.
MAY_REACH = {
    **dict.fromkeys(
        ["health", "site-health", "sign-in", "sign-out", "join", "prolific", "welcome"], EVERYONE
    ),
    "home": EVERYONE - {"anonymous"},
    "rate": {"rater"},
    **dict.fromkeys(
        ["import-responses", "new", "write", "personas", "tokens", "job"], TEAM | {"outsider"}
    ),
    **dict.fromkeys(
        ["study", "progress", "control", "responses", "response", "item", "campaigns", "campaign"],
        TEAM,
    ),
    **dict.fromkeys(
        [
            "rate-myself",
            "calibration",
            "calibration-act",
            "calibration-download",
            "judge",
            "report",
            "report-download",
            "gate",
        ],
        TEAM,
    ),
    **dict.fromkeys(
        ["data", "data-download", "edit", "release", "chart", "items", "doubtful"], TEAM
    ),
    **dict.fromkeys(["campaign-preview", "disagreements", "copy"], TEAM),
    **dict.fromkeys(["share", "delete"], frozenset({"owner", "admin"})),
    **dict.fromkeys(
        ["people", "system", "personal-download", "pay", "withdrawal"], frozenset({"admin"})
    ),
}


def routes(patterns=None):
    for pattern in patterns or get_resolver().url_patterns:
        # test_workspace.py walks the API's routes, with tokens.
        if getattr(pattern, "namespace", None) == "api":
            continue
        yield from routes(pattern.url_patterns) if hasattr(pattern, "url_patterns") else [pattern]


def client_of(user):
    (client := Client()).force_login(user, "django.contrib.auth.backends.ModelBackend")
    return client


@pytest.fixture
def world(tmp_path):
    roles = {"annotator": "annotator", "admin": "admin"} | dict.fromkeys(
        ("outsider", "teammate", "owner"), "researcher"
    )
    users = {
        name: User.objects.create_user(name, password=PASSWORD, role=role)
        for name, role in roles.items()
    }
    study = imported(tmp_path, pair_rows(2))
    study.owner = users["owner"]
    study.save()
    study.shared_with.add(users["teammate"])
    return study, users


def test_every_route_has_a_stated_rule():
    assert {route.name for route in routes()} == set(MAY_REACH) == set(RULES)


@pytest.mark.parametrize("who", sorted(EVERYONE))
def test_each_role_reaches_only_its_own_routes(world, who):
    study, users = world
    campaign = campaign_on(study, prolific={"done": "X"})
    visitor, reached = Visitor(campaign), set()
    visitor.send(score=1)
    judge = add_judge(study, JudgeSpec(model="openai/x"))
    rows = {
        "response": study.trials.first(),
        "item": study.items.first(),
        "campaign": campaign,
        "judge": judge,
    }
    tokens = {"join": invitations.invite(campaign), "welcome": links.make_link("invitation")}
    chart = re.search(
        r"/charts/(\w+)/0", client_of(users["admin"]).get("/studies/sums/report/").text
    )[1]
    rows |= dict.fromkeys(["campaign-preview", "disagreements", "pay", "withdrawal"], campaign)
    for route in routes():
        values = {
            "key": chart,
            "number": visitor.rater.pk if route.name == "withdrawal" else 0,
            "study": "sums",
            "handle": visitor.rater.handle,
            "form": "csv",
            "pk": getattr(rows.get(route.name), "pk", 1),
        }
        values["token"] = tokens.get(route.name, f"/{campaign.prolific_token}/").split("/")[-2]
        values["table"] = "raters" if route.name == "personal-download" else "ratings"
        if route.name == "job" and who in users:
            wanted = downloads.table_file.request(study, "items", ExportOptions.of())
            values["job_id"] = queue.enqueue(
                wanted, users[who], context={"presenter": "", "address": "/"}
            ).pk
        values.setdefault("job_id", "0")
        address = reverse(
            route.name, kwargs={name: values[name] for name in route.pattern.converters}
        )
        for method in ("get", "post"):
            client = (
                client_of(users[who])
                if who in users
                else Visitor(campaign, visitor.link).client
                if who == "rater"
                else Client()
            )
            reply = getattr(client, method)(address + "?PROLIFIC_PID=a&SESSION_ID=b")
            turned_away = reply.status_code in (403, 404) or reply.get("Location", "").startswith(
                "/sign-in/"
            )
            is_chart = reply["Content-Type"] == "image/svg+xml"
            policy = (
                "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox"
                if is_chart
                else "script-src 'self'"
            )
            assert reply.status_code < 500 and policy in reply["Content-Security-Policy"]
            reached |= set() if turned_away else {route.name}
    assert reached == {name for name, allowed in MAY_REACH.items() if who in allowed}


def test_one_studys_rows_cannot_be_reached_through_another(world, tmp_path):
    study, users = world
    own = imported(tmp_path, pair_rows(1), name="own")
    own.shared_with.add(users["outsider"])
    rows = {
        "response": study.trials.first(),
        "item": study.items.first(),
        "campaign": campaign_on(study),
    }
    client = client_of(users["outsider"])
    assert [
        client.get(reverse(name, args=["own", row.pk])).status_code for name, row in rows.items()
    ] == [404] * 3
    assert "sums" not in client.get("/").text


def test_sign_in_is_throttled(world, client):
    attempts = [
        client.post("/sign-in/", {"username": "owner", "password": word})
        for word in ["wrong"] * 5 + [PASSWORD]
    ]
    assert [reply.status_code for reply in attempts] == [200] * 4 + [429] * 2
    assert client.post("/sign-in/", {"username": "admin", "password": PASSWORD}).status_code == 302


def test_the_first_admin_link_works_once(client):
    link, form = links.first_admin_link(), {"password1": PASSWORD, "password2": PASSWORD}
    assert client.post(link, form | {"username": "first"}).status_code == 302
    assert Client().post(link, form | {"username": "second"}).status_code == 403
    assert [user.is_admin for user in User.objects.all()] == [
        True
    ] and links.first_admin_link() is None


def test_an_admin_invites_resets_and_disables(world):
    _, users = world
    admin, owner = client_of(users["admin"]), client_of(users["owner"])

    def link_from(**form):
        return str(*admin.post("/people/", form, follow=True).context["messages"]).split()[-1]

    form = {"username": "new", "password1": PASSWORD, "password2": PASSWORD, "role": "admin"}
    Client().post(link_from(action="invite", role="researcher"), form)
    assert User.objects.get(username="new").role == "researcher"
    Client().post(
        link_from(action="reset", id=users["owner"].pk),
        dict.fromkeys(("new_password1", "new_password2"), "another long one"),
    )
    assert User.objects.get(username="owner").check_password("another long one")
    assert owner.get("/studies/sums/").status_code == 302 and not AccountLink.objects.exists()
    admin.post("/people/", {"action": "disable", "id": users["admin"].pk})
    assert links.admins().exists() and Event.objects.filter(actor="admin").count() == 2


def test_the_production_set_up_passes_djangos_checks(foil):
    foil.env["FOIL_URL"] = "https://foil.example.org"
    assert "no issues" in foil.run("check", "--deploy", "--fail-level", "WARNING").stdout
    assert "No changes" in foil.run("makemigrations", "--check", "--dry-run").stdout
    assert (foil.folder / "home/secret-key").stat().st_mode & 0o077 == 0


def test_the_web_process_loads_no_heavy_library(foil):
    code = (
        "import sys, persona_site.wsgi, persona_site.urls; "
        "print({'torch', 'matplotlib', 'sklearn', 'statsmodels', 'openai'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=foil.env, text=True) == "set()\n"
    )


def test_a_foreign_package_of_the_same_name_is_noticed(foil):
    foil.forked = False
    (foil.folder / "judges").mkdir()
    (foil.folder / "judges/__init__.py").touch()
    assert "'judges' here is not Foil's" in foil.run("status", fails=True).stderr
