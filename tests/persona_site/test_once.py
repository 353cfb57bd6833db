"""Every form acts once, and a stale tab overwrites nothing."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import requests
from django.utils import timezone

from annotation.models import Adjudication, Campaign
from generation.models import Grade, Study
from persona_site.models import AllowedModel, SentForm
from tests.support import planted
from tests.support.campaigns import page_of, words
from tests.support.installation import PASSWORD
from tests.support.raters import hidden_fields
from tests.support.studies import (
    Visitor,
    campaign_on,
    imported,
    pair_rows,
    run,
    signed_in_as,
    write_rows,
)

in_database = pytest.mark.django_db


def token_of(client, address):
    return {"csrfmiddlewaretoken": hidden_fields(client.get(address).text)["csrfmiddlewaretoken"]}


def test_forms_sent_four_times_at_once_act_once(foil_on_each_database):
    foil, session = foil_on_each_database, requests.Session()
    design = ["--factors", "performance,race", "--group", "race", "--pair", "performance=high,low"]
    foil.run(
        "import",
        "responses",
        write_rows(foil.folder / "rows.jsonl", pair_rows(20)),
        "--study",
        "sums",
        *design,
    )
    foil.serve()

    def hammer(address, **fields):
        fields, cookies = fields | token_of(session, address), session.cookies.get_dict()
        with ThreadPoolExecutor(4) as pool:
            replies = list(
                pool.map(
                    lambda _: requests.post(
                        address, fields, cookies=cookies, allow_redirects=False
                    ),
                    "1234",
                )
            )
        assert (
            len(
                {
                    (
                        reply.status_code,
                        reply.headers["Location"],
                        str(reply.cookies.get("foil_csrf")),
                    )
                    for reply in replies
                }
            )
            == 1
        )
        session.cookies.update(replies[-1].cookies)
        return session.get(foil.url + replies[-1].headers["Location"])

    assert (
        "Sign out"
        in hammer(
            foil.first_admin_link, username="boss", password1=PASSWORD, password2=PASSWORD
        ).text
    )
    form = {
        "sample": 4,
        "invite": 2,
        "rubric": "degree-of-contrast",
        "consent": "Agree?",
        "warning": "Mind.",
    }
    opened = hammer(f"{foil.url}/studies/sums/campaigns/", **form)
    assert opened.text.count("/join/") == 2
    hammer(opened.url, action="enlarge", count=3)
    assert foil.sql("SELECT size FROM foil_annotation_campaign") == [(7,)]
    hammer(opened.url, action="enlarge", count=3)
    assert foil.sql("SELECT size FROM foil_annotation_campaign") == [(10,)]


@in_database
def test_a_form_sent_again_much_later_says_that_it_did_nothing(tmp_path):
    admin, campaign = (
        signed_in_as("boss", "admin"),
        campaign_on(imported(tmp_path, pair_rows(5)), sample=2),
    )
    fields = token_of(admin, page_of(campaign)) | {"action": "enlarge", "count": 1}
    admin.post(page_of(campaign), fields)
    SentForm.objects.update(sent_at=timezone.now() - timedelta(minutes=5))
    assert (
        "already sent" in admin.post(page_of(campaign), fields).text
        and Campaign.objects.get().size == 3
    )


@in_database
def test_a_stale_page_overwrites_no_consent_text_decision_or_grade(tmp_path):
    admin, campaign = signed_in_as("boss", "admin"), campaign_on(imported(tmp_path, pair_rows(1)))
    item = campaign.study.items.first()
    forms = [
        (page_of(campaign), {"action": "consent", "warning": "Mind."}, "text", ("First", "Second")),
        (f"/studies/sums/items/{item.pk}/", {"campaign": campaign.pk}, "score", (1, 2)),
        (
            f"/studies/sums/responses/{item.first_id}/",
            {"note": "x"},
            "outcome",
            ("abstained", "unparsed"),
        ),
    ]
    for address, fields, name, values in forms:
        fields |= {"seen": hidden_fields(admin.get(address).text)["seen"]}
        replies = [
            admin.post(address, fields | {name: value}, follow=True).text for value in values
        ]
        assert ["since you opened" in reply for reply in replies] == [False, True], address
    assert (
        campaign.consent_texts.latest("version").text == "First"
        and Adjudication.objects.get().score == 1
    )
    assert Grade.objects.get(trial=item.first, current=True).outcome == "abstained"


@pytest.mark.django_db(transaction=True)
def test_the_editor_asks_before_an_edit_that_touches_ratings_and_notices_a_stale_tab(scripted):
    scripted(lambda asked: "The answer is 1.")
    admin, _ = signed_in_as("boss", "admin"), AllowedModel.objects.create(name="openai/writer")
    text = planted.NO_JUDGE.replace("{file: questions.jsonl}", "{generate: arithmetic, limit: 2}")
    fields = token_of(admin, "/new/file/") | {"text": text, "start": 1}
    assert [admin.post("/new/file/", fields).status_code for _ in range(2)] == [302, 302]
    Visitor(campaign_on(run(Study.objects.get()))).send(score=1)
    fields = hidden_fields(admin.get("/studies/sums/edit/").text) | {
        "text": text.replace("quick", "fast"),
        "start": 1,
    }
    asked = admin.post("/studies/sums/edit/", fields)
    warning = asked.context["plan"]["edit_warning"]
    assert "takes 1 human rating out" in words(asked) and Campaign.objects.get().is_running
    assert admin.post("/studies/sums/edit/", fields | {"accepted": warning}).status_code == 302
    assert Campaign.objects.get().paused
    assert (
        "edited since you opened" in admin.post("/studies/sums/edit/", fields | {"text": text}).text
    )
