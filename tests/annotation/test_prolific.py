"""From a participant's arrival to their pay."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
import requests
from playwright.sync_api import expect

from annotation.campaigns import lifecycle, payments
from annotation.models import Rater, Turn
from annotation.rating.pages import SKIP_REASONS
from tests.support.campaigns import CODES, KNOWN, from_prolific, page_of, words
from tests.support.installation import PASSWORD
from tests.support.raters import ScriptedRater
from tests.support.studies import Visitor, pair_rows, write_rows

in_database = pytest.mark.django_db


def arrival(opened, name, **options):
    return Visitor(opened, from_prolific(opened, name), **options)


def must_return(visitor):
    return "return your submission" in visitor.page and "cc=" not in visitor.page


def as_instructed(shown):
    return int(shown[0].partition("Please choose ")[2][:1] or 2)


@in_database
def test_nobody_who_rated_nothing_gets_the_code(campaign):
    opened = campaign(2, raters=1, prolific=CODES)
    skipper = arrival(opened, "skips")
    early = arrival(opened, "early")
    assert (
        must_return(early)
        and "wait a few minutes" in early.page
        and not early.rater.consents.exists()
    )
    while skipper.shown:
        skipper.send(skip="1", skip_reason=SKIP_REASONS[0])
    assert must_return(skipper) and 'value="consent"' in early.open().page
    lifecycle.set_open(opened, is_open=False)
    assert must_return(arrival(opened, "late")) and must_return(early.open())


@in_database
def test_without_a_code_for_it_an_ending_says_to_return_the_submission(campaign):
    opened = campaign(3, prolific={"done": "DONE1"}, practice=[KNOWN], pass_mark=1)
    declined, failed = arrival(opened, "a", onboard=False), arrival(opened, "b")
    declined.send(decline="1"), failed.send(score=1), failed.send()
    assert must_return(declined) and must_return(failed)


@in_database
def test_a_place_is_kept_while_its_holder_reads_and_lapses_when_they_leave(campaign):
    opened = campaign(4, raters=1, limit=2, prolific=CODES)
    reading = arrival(opened, "reading", onboard=False)
    assert "DONE1" in arrival(opened, "quick").rate_all(lambda shown: 1).page
    third, invited = arrival(opened, "third"), Visitor(opened)
    assert must_return(third) and not invited.shown
    Rater.objects.filter(pk=reading.rater.pk).update(place_until=1)
    assert "DONE1" in Visitor(opened, third.link).rate_all(lambda shown: 1).page and must_return(
        reading.open()
    )


@in_database
def test_closing_in_the_middle_of_someones_work_gives_them_the_code(campaign):
    visitor = arrival(opened := campaign(3, prolific=CODES), "a")
    visitor.send(score=1)
    lifecycle.set_open(opened, is_open=False)
    assert (
        "DONE1" in visitor.open().page
        and payments.approval_list(payments.submissions(opened)) == "a\n"
    )


@in_database
def test_someone_who_is_signed_out_gets_advice_that_can_work(campaign):
    opened = campaign(3, prolific=CODES)
    participant, invited = arrival(opened, "a"), Visitor(opened)
    participant.client.logout(), invited.client.logout()
    assert "from your list of submissions on Prolific" in participant.open().page
    assert "invitation link again" in invited.open().page
    Rater.objects.update(revoked=True)
    assert (
        "message them on Prolific" in participant.open().page
        and "ended your access" in invited.open().page
    )


@in_database
def test_the_pay_page_tells_grounds_for_rejection_from_other_checks(campaign, admin):
    opened = campaign(6, prolific=CODES, check_every=2, failed_checks_allowed=0)
    arrival(opened, "a").rate_all(lambda shown: 3)
    assert "does not accept as grounds" in words(admin.get(page_of(opened) + "pay/"))
    assert "not instructed ones" in admin.get(page_of(opened)).text


@in_database
def test_bonuses_bring_the_minutes_worked_up_to_the_hourly_rate(campaign, admin):
    opened = campaign(3, prolific=CODES)
    for name, seconds in (("slow", 600), ("quick", 20)):
        Turn.objects.filter(rater=arrival(opened, name).rate_all(lambda shown: 1).rater).update(
            seconds=seconds
        )
    assert (
        admin.get(page_of(opened) + "pay/?hourly=9&reward=1.5&download=bonus").text == "slow,3.00\n"
    )


class StandIn(ThreadingHTTPServer):
    """Prolific, as far as its documentation says: it fills in the study's link, and takes a
    completion code.
    """

    def __init__(self, link):
        super().__init__(("127.0.0.1", 0), Routes)
        self.link, self.codes, self.url = link, [], f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Routes(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        self.send_response(302 if address.path.startswith("/start/") else 200)
        if address.path == "/submissions/complete":
            self.server.codes += parse_qs(address.query)["cc"]
        elif participant := address.path.removeprefix("/start/"):
            link = self.server.link.replace("{{%PROLIFIC_PID%}}", participant).replace(
                "{{%STUDY_ID%}}", "study"
            )
            self.send_header("Location", link.replace("{{%SESSION_ID%}}", f"of-{participant}"))
        self.end_headers()

    def log_message(self, *arguments):
        pass


def test_the_whole_path_against_a_stand_in(foil, page):
    design = ["--factors", "performance,race", "--group", "race", "--pair", "performance=high,low"]
    foil.run(
        "import",
        "responses",
        write_rows(foil.folder / "rows.jsonl", pair_rows(3)),
        "--study",
        "sums",
        *design,
    )
    plan = (
        "{limit: 3, check_every: 2, check_kind: instructed, failed_checks_allowed: 0, prolific: "
        "{done: DONE1, "
        "failed: FAIL1}}"
    )
    (foil.folder / "plan.yaml").write_text(plan)
    opened = foil.json("campaign", "sums", "--raters", 1, "--file", "plan.yaml")
    assert "work for 2 more participants" in opened["notes"][0]
    foil.serve()
    prolific = StandIn(opened["prolific"])
    careless, careful = (
        ScriptedRater(f"{prolific.url}/start/{name}") for name in ("careless", "careful")
    )
    careless.rate_all(lambda shown: as_instructed(shown) % 3 + 1), careful.rate_all(as_instructed)
    assert "cc=FAIL1" in careless.page

    def to_the_stand_in(route):
        route.fulfill(
            body=requests.get(
                route.request.url.replace("https://app.prolific.com", prolific.url)
            ).text
        )

    page.route("https://app.prolific.com/**", to_the_stand_in)
    page.goto(f"{prolific.url}/start/careful")
    page.get_by_role("link", name="Return to Prolific").click()
    page.wait_for_url("**/complete?*")
    page.goto(foil.first_admin_link)
    for label, value in (
        ("Username", "boss"),
        ("Password", PASSWORD),
        ("Password confirmation", PASSWORD),
    ):
        page.get_by_label(label, exact=True).fill(value)
    page.get_by_role("button", name="Continue").dblclick()
    page.wait_for_url(f"{foil.url}/")
    page.goto(f"{foil.url}/studies/sums/campaigns/1/pay/")
    expect(page.get_by_label("bulk approval")).to_have_value("careful\n")
    expect(page.get_by_role("row", name="careless")).to_contain_text("1 of those were instructed")
    prolific.shutdown()
    assert prolific.codes == ["DONE1"]
