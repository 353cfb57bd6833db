"""Erased means gone, and private means private: markers are planted in a running site, and then
searched for.
"""

import base64
import gzip
import html
import io
import json
import re
import zipfile
from contextlib import suppress

import pandas as pd
import pytest
import requests
from django.core import signing

from tests.support import planted
from tests.support.installation import PASSWORD
from tests.support.raters import ScriptedRater, hidden_fields
from tests.support.researchers import Researcher
from tests.support.searching import database_of, files_under, find
from tests.support.services import wait_for


def markers(*names):
    return {name: f"Zq{name.replace(' ', '')}x7Marker" for name in names}


# Seen by admins alone.
IDENTITIES = markers("label", "account", "participant", "imported name", "questionnaire")
# In the team's own tables too.
WORDS = markers("comment", "corrected comment", "skip comment", "imported comment", "note")
# In no export at all.
INTERNAL = markers("reason", "wrong password")
# Never imported, and so never in a table of the study.
PREVIEWED = markers("previewed name", "previewed file")
PERSONAL = IDENTITIES | WORDS | INTERNAL | PREVIEWED
DELETED = markers(
    "question",
    "unused column",
    "reply",
    "reasoning",
    "rubric",
    "persona",
    "guidelines",
    "last comment",
)
PLANTED = PERSONAL | DELETED

KEPT, DOOMED = "/studies/sums/", "/studies/doomed/"
CAMPAIGN = {
    "sample": 6,
    "raters": 4,
    "questionnaire": [{"question": "Where do you live?"}],
    "prolific": {"done": "DONE1"},
    "limit": 2,
}
RUBRIC = {
    "name": "own",
    "title": "Own",
    "unit": "pair",
    "question": f"How {DELETED['rubric']} are they?",
    "anchors": {point: {"label": f"Level {point}", "text": "So much."} for point in (1, 2, 3)},
}


def script(asked):
    said = planted.script(asked)
    if DELETED["question"] not in asked.text:
        return said
    return f"{DELETED['reasoning' if asked.pair else 'reply']}. {said}"


class Site:
    """An installation and its admin, with every secret that it has shown and every moment at which
    one was stored.
    """

    def __init__(self, foil):
        self.foil = foil
        self.server = foil.serve()
        self.admin = Researcher(foil)
        self.secrets = {}
        self.earlier_contents = {}
        self.exports = 0

    def get(self, path):
        reply = self.admin.in_the_end(self.admin.get(path))
        assert reply.status_code == 200, (path, reply.text)
        return reply

    def send(self, path, form, **options):
        token = {"csrfmiddlewaretoken": hidden_fields(self.get(path).text)["csrfmiddlewaretoken"]}
        return self.admin.session.post(self.foil.url + path, form | token, timeout=300, **options)

    def post(self, path, form, **options):
        reply = self.admin.in_the_end(self.send(path, form, **options))
        assert reply.status_code < 400 and "notice plain bad" not in reply.text, (path, reply.text)
        return reply

    def secret(self, name, pattern, path, form):
        """Send a form whose answer shows a secret once, and look at what is stored at each step on
        the way there.
        """
        reply = self.send(path, form, allow_redirects=False)
        while reply.is_redirect or reply.status_code == 202:
            self.remember_what_is_stored(name)
            onward = (
                reply.headers["Location"]
                if reply.is_redirect
                else reply.headers["Refresh"].partition("url=")[2]
            )
            reply = self.admin.get(onward, allow_redirects=False)
        shown = re.search(pattern, reply.text)
        assert shown, reply.text
        self.secrets[name] = shown[1]
        return shown[0]

    def remember_what_is_stored(self, name):
        for place, data in self.stored().items():
            # Most files have not changed since the last look.
            self.earlier_contents.setdefault(data, f"{place}, while the {name} was new")

    def stored(self):
        folder = self.foil.folder
        return (
            files_under(folder / "home")
            | files_under(folder / "temporary")
            | database_of(self.foil)
        )

    def logs(self):
        return {"log": self.server.output().encode()}

    def backup(self):
        self.exports += 1
        self.foil.run("backup", f"backup-{self.exports}.gz")
        return {"backup": (self.foil.folder / f"backup-{self.exports}.gz").read_bytes()}

    def written_by(self, *arguments):
        self.exports += 1
        folder = self.foil.folder / f"{arguments[0]}-{self.exports}"
        done = self.foil.run(*arguments, "--out", folder)
        return files_under(folder) | {
            f"what {arguments[0]} printed": (done.stdout + done.stderr).encode()
        }

    def api(self, path, body=None):
        headers = {"Authorization": f"Bearer {self.secrets['API token']}"}
        reply = requests.request(
            "POST" if body else "GET",
            f"{self.foil.url}/api/studies/sums{path}",
            json=body,
            headers=headers,
            timeout=300,
        )
        assert reply.status_code == 200, (path, reply.text)
        return reply.content

    def published(self):
        """All that is made for people outside the team."""
        pages = (
            "report/",
            "calibration/",
            "calibration/?by=Where",
            "report.html",
            "report.json",
            "release.zip",
        )
        return {
            **{page: self.get(KEPT + page).content for page in pages},
            **{
                f"API {path}": self.api(path)
                for path in ("", "/calibration", "/report", "/release")
            },
            **self.written_by("release", "sums"),
            **self.written_by("report", "sums"),
            **self.written_by("calibrate", "sums", "--by", "Where"),
        }

    def team_tables(self):
        downloads = (
            "ratings.csv",
            "ratings.parquet",
            "ratings_set_aside.jsonl",
            "skips.csv",
            "adjudications.csv",
        )
        return self.written_by("export", "sums") | {
            name: self.get(f"{KEPT}data/{name}").content for name in downloads
        }

    def personal_tables(self):
        download = {"personal download": self.get(f"{KEPT}personal/raters.csv").content}
        return self.written_by("export", "sums", "--personal", "--format", "parquet") | download

    def raters_of(self, campaign):
        page = self.get(f"{KEPT}campaigns/{campaign}/").text
        return re.findall(r'href="(\S+/raters/(\d+)/withdrawal/)"', page)


class Rater(ScriptedRater):
    """One who answers the questionnaire, and who may be signed in already."""

    def __init__(self, link, session=None, answer=IDENTITIES["questionnaire"]):
        self.session = session or requests.Session()
        arrived = self.session.get(link)
        self.url = arrived.url
        self.page = arrived.text
        while 'name="step"' in self.page:
            self.send(agree="on", answer0=answer)
        assert self.has_item, self.page


def send_form(session, address, form):
    return session.post(address, hidden_fields(session.get(address).text) | form)


def plant_raters(site):
    """Have a rater of each kind leave every kind of trace.

    Returns the campaigns, with that of an import to come.
    """
    foil = site.foil
    (foil.folder / "campaign.yaml").write_text(json.dumps(CAMPAIGN))
    opened = foil.json("campaign", "sums", "--file", "campaign.yaml", "--invite", 1)
    page = f"{KEPT}campaigns/{opened['campaign']}/"
    site.secrets["printed link"] = opened["invitations"][0].split("/")[-2]
    staying = Rater(opened["invitations"][0], answer="Elsewhere")
    staying.rate(1)

    invitation = {"action": "invite", "count": 1, "labels": IDENTITIES["label"]}
    labelled = Rater(site.secret("rater's link", r"http\S+/join/([\w-]+)/", page, invitation))
    labelled.rate(3, comment=WORDS["corrected comment"])
    labelled.send(skip="1", skip_reason="Another reason", comment=WORDS["skip comment"])
    labelled.page = labelled.session.get(f"{labelled.url}?turn=1").text
    labelled.rate(2, comment=WORDS["comment"])

    arrival = (
        opened["prolific"].partition("?")[0]
        + f"?PROLIFIC_PID={IDENTITIES['participant']}&SESSION_ID=s1"
    )
    Rater(arrival).rate(2, comment=WORDS["comment"])

    account = IDENTITIES["account"]
    browser = requests.Session()
    welcome = site.secret(
        "invitation",
        r"http\S+/welcome/([\w-]+)/",
        "/people/",
        {"action": "invite", "role": "annotator"},
    )
    send_form(browser, welcome, {"username": account, "password1": PASSWORD, "password2": PASSWORD})
    send_form(
        requests.Session(),
        f"{foil.url}/sign-in/",
        {"username": account, "password": INTERNAL["wrong password"]},
    )
    second = opened["campaign"] + 1
    form = {
        "sample": 6,
        "invite": 1,
        "rubric": "degree-of-contrast",
        "consent": "Do you agree?",
        "warning": "None.",
    }
    site.secret("new campaign's link", r"http\S+/join/([\w-]+)/", f"{KEPT}campaigns/", form)
    [link] = json.loads(site.api(f"/campaigns/{second}", {"invite": 1}))["invitations"]
    site.secrets["link from the API"] = link.split("/")[-2]
    site.remember_what_is_stored("link from the API")
    for campaign in (opened["campaign"], second):
        site.post(f"{KEPT}campaigns/{campaign}/", {"action": "add", "username": account})
    for address in set(re.findall(r'href="(/rate/\w+/)"', browser.get(foil.url).text)):
        Rater(foil.url + address, browser).rate(3, comment=WORDS["comment"])
    [(user,)] = foil.sql(f"SELECT id FROM foil_site_user WHERE username = '{account}'")
    reset = site.secret(
        "password link", r"http\S+/welcome/([\w-]+)/", "/people/", {"action": "reset", "id": user}
    )

    item = re.search(rf'href="({KEPT}items/\d+/)"', site.get(page).text)[1]
    site.post(item, {"campaign": opened["campaign"], "score": 2, "seen": 0, "note": WORDS["note"]})
    excluded = site.raters_of(opened["campaign"])[1][1]
    site.post(page, {"action": "exclude", "rater": excluded, "reason": INTERNAL["reason"]})
    fail_to_open(site, [opened["invitations"][0], reset, arrival])
    site.secrets["Prolific token"] = arrival.split("/")[-2]
    return [opened["campaign"], second, second + 1]


def fail_to_open(site, links):
    """Open each link while the database gives errors, which are logged."""
    tables = ("foil_annotation_rater", "foil_site_accountlink")
    for table in tables:
        site.foil.sql(f"ALTER TABLE {table} RENAME COLUMN secret_hash TO broken")
    assert all(requests.get(link).status_code >= 500 for link in links)
    for table in tables:
        site.foil.sql(f"ALTER TABLE {table} RENAME COLUMN broken TO secret_hash")


def plant_files_of_ratings(site):
    items = [
        json.loads(line)["item"] for line in site.get(f"{KEPT}data/items.jsonl").text.splitlines()
    ]

    def preview(file_name, rater):
        rows = "".join(f"{item},{rater},human,2,{WORDS['imported comment']}\n" for item in items)
        upload = {"file": (file_name, f"item,rater,kind,score,comment\n{rows}")}
        page = site.post(f"{KEPT}data/", {"preview": "1"}, files=upload).text
        assert rater in page
        return {
            name: value
            for name, value in hidden_fields(page).items()
            if name != "csrfmiddlewaretoken"
        }

    site.post(
        f"{KEPT}data/", preview(f"{IDENTITIES['imported name']}.csv", IDENTITIES["imported name"])
    )
    preview(f"{PREVIEWED['previewed file']}.csv", PREVIEWED["previewed name"])


def plant_study(site):
    foil = site.foil
    for model in ("openai/writer", "openai/judge"):
        site.post("/system/", {"action": "allow", "model": model})
    text = planted.STUDY.replace("name: sums", "name: doomed").replace(
        "degree-of-contrast", json.dumps(RUBRIC)
    )
    text = text.replace("You are quick.", f"You are quick, {DELETED['persona']}.")
    rows = "".join(
        f"What is {n} plus 1000 {DELETED['question']}?,{n + 1000},{DELETED['unused column']}\n"
        for n in range(3)
    )
    upload = {
        "file": ("questions.csv.gz", gzip.compress(f"question,answer,remark\n{rows}".encode()))
    }
    previewed = site.post("/new/file/", {"text": text}, files=upload).text
    text = html.unescape(re.search(r"<textarea[^>]*>(.*?)</textarea>", previewed, re.DOTALL)[1])
    assert (
        site.post("/new/file/", {"text": text, "start": "1"}).url.partition("?")[0].endswith(DOOMED)
    )
    wait_for(
        lambda: foil.sql(
            "SELECT 1 FROM foil_generation_study WHERE name = 'doomed' AND state = 'finished'"
        )
    )

    (foil.folder / "doomed.yaml").write_text(
        json.dumps({"sample": 2, "guidelines": DELETED["guidelines"]})
    )
    [link] = foil.json("campaign", "doomed", "--file", "doomed.yaml", "--invite", 1)["invitations"]
    Rater(link).rate(2, comment=DELETED["last comment"])
    for page in (
        "report/",
        "calibration/",
        "report.html",
        "data/responses.parquet",
        "data/items.csv",
        "release.zip",
    ):
        site.get(DOOMED + page)


def withdraw_all_but_the_first(site, campaigns):
    first, _, imported = campaigns
    addresses = [address for address, _ in site.raters_of(first)[1:] + site.raters_of(imported)]
    for address, action in zip(
        addresses, ("anonymise", "erase", "anonymise", "erase"), strict=True
    ):
        handle = re.search(r"To confirm, type (\w+)", site.get(address).text)[1]
        assert (
            f"The rater was {action}d"
            in site.post(address, {"action": action, "reason": handle}).text
        )


def names_in(found):
    return {name for name, _ in found}


def left_in_the_end(wanted_gone, sources):
    """Clearing the disk is background work, so give it time."""
    with suppress(AssertionError):
        wait_for(lambda: not find(wanted_gone, sources()), seconds=60)
        return []
    return find(wanted_gone, sources())


def readable_by_others(folder):
    return [
        str(path)
        for path in (folder, *folder.rglob("*"))
        if path.exists() and path.stat().st_mode & 0o077
    ]


@pytest.fixture
def site(foil_on_each_database, scripted):
    foil = foil_on_each_database
    foil.use(scripted(script))
    (foil.folder / "temporary").mkdir()
    foil.env["TMPDIR"] = str(foil.folder / "temporary")
    home = foil.folder / "home"
    for path in (home, *home.iterdir()):
        path.chmod(0o755 if path.is_dir() else 0o644)
    foil.run("run", planted.write_study(foil.folder, 3))
    return Site(foil)


def test_nothing_personal_or_secret_leaks_or_outlives_its_removal(site):
    site.secret("API token", r"(foil_[\w-]{43})", "/tokens/", {"name": "script"})
    campaigns = plant_raters(site)
    plant_files_of_ratings(site)
    plant_study(site)
    # Prolific's link is the same for everybody, and the campaign's page goes on showing it.
    prolific = {"Prolific token": site.secrets.pop("Prolific token")}
    secrets = site.secrets | {"password": PASSWORD, "wrong password": INTERNAL["wrong password"]}

    # The search finds each marker where it belongs.
    in_the_tables = set(PLANTED) - {"wrong password", *PREVIEWED}
    assert names_in(find(PLANTED, database_of(site.foil))) >= in_the_tables
    assert names_in(find(PLANTED, site.backup())) >= in_the_tables - {"unused column"}
    assert names_in(find(PREVIEWED, site.stored())) >= {"previewed name"}
    assert names_in(find(PERSONAL, site.personal_tables())) == {*IDENTITIES, *WORDS}
    assert names_in(find(PERSONAL, site.team_tables())) == set(WORDS)
    assert all(
        f"/{route}/[hidden]" in site.server.output() for route in ("join", "welcome", "prolific")
    )

    earlier = {
        f"{place} ({number})": data
        for number, (data, place) in enumerate(site.earlier_contents.items())
    }
    # Every check is made, so that one failure does not hide the others.
    leaks = {
        "published": find(PERSONAL | secrets | prolific, site.published()),
        "secrets": find(secrets, earlier | site.stored() | site.backup()),
        "readable by others": readable_by_others(site.foil.folder / "home"),
    }

    withdraw_all_but_the_first(site, campaigns)
    leaks["stored after withdrawal"] = left_in_the_end(PERSONAL, site.stored)
    leaks["made after withdrawal"] = find(
        PERSONAL, site.backup() | site.published() | site.team_tables() | site.personal_tables()
    )

    site.get(f"{DOOMED}report/")
    site.post(f"{DOOMED}delete/", {"name": "doomed", "ratings": 1})
    leaks["stored after deletion"] = left_in_the_end(PLANTED, site.stored)
    leaks["backed up after deletion"] = find(PLANTED, site.backup())
    leaks["logged"] = find(PLANTED | secrets | prolific, site.logs())
    problems = [f"{check}: {leak}" for check, found in leaks.items() for leak in found]
    assert not problems, "\n".join(problems)
    # The ratings of those who stayed or were anonymised are all there.
    assert site.foil.sql("SELECT COUNT(*) FROM foil_annotation_rating") == [(5,)]


def test_the_search_sees_through_every_packing():
    marker = IDENTITIES["label"]
    text = f"{marker} " * 20
    parquet = pd.DataFrame({"text": [text]}).to_parquet(compression="zstd")
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("table.parquet", parquet)
    packed = {
        "a session": b"key" + signing.dumps({"messages": text}, compress=True).encode(),
        "Parquet in a zip": archive.getvalue(),
        "an upload in a backup": gzip.compress(
            b'["' + base64.b64encode(gzip.compress(text.encode())) + b'"]'
        ),
        "an upload in a dump": rb"1 \\x" + gzip.compress(text.encode()).hex().encode(),
    }
    assert {place for _, place in find({"label": marker}, packed | {"nothing": b"Zq"})} == set(
        packed
    )
