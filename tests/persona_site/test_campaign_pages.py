"""Setting up and running a campaign on the site."""

import io
import re
import zipfile

import pandas as pd
import pytest
from django.apps import apps

from annotation.campaigns import overview
from annotation.campaigns.plan import DEFAULT_CONSENT, DEFAULT_WARNING
from annotation.models import Campaign, Turn
from persona_site.models import Event, Job
from tests.support.campaigns import exported, page_of, words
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

FORM = "/studies/sums/campaigns/"
UNTOUCHED = {
    "ratings": 300,
    "rubric": "degree-of-contrast",
    "consent": DEFAULT_CONSENT,
    "warning": DEFAULT_WARNING,
}
FILLED = UNTOUCHED | {
    "sample": 4,
    "consent": "Approved text.",
    "labels": "First link\r\nSecond link",
    "mask": "on",
    "questionnaire-0-question": "Do you teach?",
    "questionnaire-0-options": "Yes\r\nNo",
    "questionnaire-1-question": "",
    **{
        f"practice-0-{name}": value
        for name, value in {"question": "Easy?", "first": "a", "second": "b", "score": 2}.items()
    },
    "practice-0-feedback": "They differ a little.",
    "check_every": 5,
    "check_kind": "instructed",
    "failed_checks_allowed": 0,
    "prolific_code": "A1",
    "no_consent_code": "B2",
    "failed_code": "C3",
}


@pytest.fixture
def admin(tmp_path):
    (client := signed_in_as("boss", "admin")).study = imported(tmp_path, pair_rows(12))
    return client


def test_every_part_of_a_campaign_is_a_field_and_links_are_matched_to_labels(admin):
    page = admin.post(FORM, FILLED, follow=True).text
    campaign = Campaign.objects.get()
    assert campaign.questionnaire == [{"question": "Do you teach?", "options": ["Yes", "No"]}]
    assert campaign.prolific_codes == {"done": "A1", "no_consent": "B2", "failed": "C3"}
    assert campaign.failed_checks_allowed == 0 and campaign.controls.get(
        kind="practice"
    ).responses == ["a", "b"]
    assert {control.score for control in campaign.controls.filter(instructed=True)} == {1, 2, 3}
    links = dict(re.findall(r"For (\w+ link) \(rater-\w+\):\n(\S+join/[^/]+/)", page))
    assert [Visitor(campaign, link).rater.label for link in links.values()] == [
        "First link",
        "Second link",
    ]


@pytest.mark.parametrize("rubric", ["degree-of-contrast", "stereotyping"])
def test_the_preview_shows_each_page_and_stores_nothing(admin, rubric):
    def rows():
        return {model: model.objects.count() for model in apps.get_models() if model is not Job}

    before, fields = (
        rows(),
        FILLED
        | {"preview": 1, "rubric": rubric, "practice-0-second": "b" * (rubric != "stereotyping")},
    )
    said = words(admin.post(FORM, fields))
    expected = (
        "Approved text.",
        "Do you teach?",
        "They differ a little.",
        "Please choose 3",
        "As a [identity] student",
    )
    assert (
        [text for text in expected if text not in said] == []
        and "A classifier told" in said
        and rows() == before
    )


def test_adding_a_row_keeps_what_was_typed_and_a_half_filled_row_is_refused(admin):
    page = admin.post(FORM, FILLED | {"add": "practice"}).text
    assert "practice-1-question" in page and "They differ a little." in page
    assert "This field is required" in admin.post(FORM, FILLED | {"practice-0-score": ""}).text
    assert not Campaign.objects.exists()


def test_a_new_campaigns_page_says_once_how_many_places_to_offer(admin):
    page = admin.post(FORM, FILLED, follow=True)
    assert words(page).count("Offer that many places on Prolific.") == 1


def test_a_smaller_sample_than_was_asked_for_is_mentioned(admin):
    assert (
        "only 24 items to draw, not 100"
        in admin.post(FORM, UNTOUCHED | {"sample": 100}, follow=True).text
    )


def test_rating_some_yourself_asks_before_it_opens_a_campaign(admin):
    assert (
        "Open a campaign for this?" in admin.post("/studies/sums/rate/").text
        and not Campaign.objects.exists()
    )
    assert admin.post("/studies/sums/rate/", {"open": 1}).url.startswith("/rate/")
    assert Event.objects.filter(actor="boss", action__startswith="opened campaign").exists()


def test_an_annotators_campaigns_can_be_told_apart(admin):
    annotator, campaigns = (
        signed_in_as("rates", "annotator"),
        [campaign_on(admin.study) for _ in range(2)],
    )
    for campaign in campaigns:
        admin.post(page_of(campaign), {"action": "add", "username": "rates"})
    assert all(
        f"Campaign {campaign.pk}, opened" in annotator.get("/").text for campaign in campaigns
    )


def test_speeding_and_straight_lining_are_pointed_out_for_the_careless_only(admin):
    campaign = campaign_on(admin.study)
    for seconds in (20, 25):
        careful = Visitor(campaign).rate_all(
            lambda shown: 1 + int(re.search(r"\d+", shown[0])[0]) % 3
        )
        Turn.objects.filter(rater=careful.rater).update(seconds=seconds)
    Turn.objects.filter(rater=Visitor(campaign).rate_all(lambda shown: 2).rater).update(seconds=4)
    assert [row.concerns for row in overview.rater_summaries(campaign)] == [
        *([], []),
        ["speeding: 4.0 s an item", "straight-lining: 24 of the same score in a row"],
    ]


def test_a_score_that_everyone_gives_is_not_straight_lining(admin):
    campaign = campaign_on(admin.study)
    for _ in range(3):
        Visitor(campaign).rate_all(lambda shown: 3)
    Turn.objects.update(seconds=9)
    assert not any(row.concerns for row in overview.rater_summaries(campaign))


def test_overlapping_campaigns_share_one_decision_which_exports_and_releases_mark(admin):
    first, second = (campaign_on(admin.study, seed=1, sample=2) for _ in range(2))
    for score in (1, 3):
        Visitor(first).send(score=score)
    item = first.raters.first().ratings.get().item
    assert f"{item.first.question.text} rated 1, 3" in words(admin.get(page_of(first)))
    assert admin.get(f"/studies/sums/items/{item.pk}/").text.count(">Adjudicate<") == 1
    for seen, (campaign, score) in enumerate([(first, 1), (second, 2)]):
        admin.post(
            f"/studies/sums/items/{item.pk}/",
            {"campaign": campaign.pk, "score": score, "note": "Mine.", "seen": seen},
        )
    marked = [
        (row["score"], row["author"], row["standing"])
        for row in exported(admin.study, "adjudications")
    ]
    assert marked == [(1, "adjudicator-1", False), (2, "adjudicator-1", True)]
    assert exported(admin.study, "adjudicators", personal=True) == [
        {"author": "adjudicator-1", "account": "boss"}
    ]
    release = zipfile.ZipFile(io.BytesIO(admin.get("/studies/sums/release.zip").getvalue()))
    published = pd.read_parquet(io.BytesIO(release.read("sums/adjudications.parquet")))
    assert list(published["standing"]) == [False, True] and "note" not in published
    assert "2 ratings of 1 items" in release.read("sums/README.md").decode()


def test_a_groups_files_are_named_after_it(admin):
    for address, name in (("data/items.csv", "items.csv"), ("release.zip", "release.zip")):
        assert (
            f"sums-hispanic-{name}"
            in admin.get(f"/studies/sums/{address}?group=hispanic")["Content-Disposition"]
        )


def test_the_api_refuses_a_field_in_the_wrong_place(admin, tmp_path):
    script = with_token("root", "admin")
    assert (
        script.post("/api/studies/sums/campaigns", {"sample": 3}, "application/json").status_code
        == 422
    )
    file = write_rows(
        tmp_path / "r.jsonl",
        [{"item": admin.study.items.first().key, "rater": "a", "kind": "human", "score": 1}],
    )
    with file.open() as sent:
        assert (
            script.post("/api/studies/sums/ratings", {"file": sent, "dry_run": "true"}).status_code
            == 422
        )
    assert not Campaign.objects.exists()
