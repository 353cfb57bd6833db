"""One person is one rater, however many campaigns they are in."""

import re

import pytest

from annotation.campaigns import lifecycle, overview
from annotation.models import Rater, Rating, Seat
from persona_site.installation.upgrades import ensure_ready
from persona_site.models import User
from tests.support.campaigns import CODES, exported, from_prolific, page_of, reasons, words
from tests.support.commands import command, command_json
from tests.support.studies import (
    Visitor,
    campaign_on,
    imported,
    pair_rows,
    signed_in_as,
    write_rows,
)

pytestmark = pytest.mark.django_db

ITEMS = 8
REPEATED = "rated in another campaign"


class Annotator(Visitor):
    def __init__(self, client, campaign):
        self.client = client
        self.rater = campaign.raters.get_or_create(user=client.user)[0]
        self.url = f"/rate/{self.rater.handle}/"
        self.open()
        while 'name="step"' in self.page:
            self.send(agree="on")


@pytest.fixture
def study(tmp_path):
    return imported(tmp_path, pair_rows(ITEMS, ("hispanic",)))


@pytest.fixture
def campaigns(study):
    return [campaign_on(study, sample=ITEMS, raters=1) for _ in range(2)]


@pytest.fixture
def ada():
    return signed_in_as("ada", "annotator")


def rate_twice_as_release_2_allowed(campaigns, ada):
    Annotator(ada, campaigns[0]).rate_all(lambda _: 1)
    stranger = Visitor(campaigns[1]).rate_all(lambda _: 3)
    Rater.objects.filter(pk=stranger.rater.pk).update(user=ada.user)
    command("migrate", "foil_annotation", "0007")
    ensure_ready()


def counts(study, folder):
    """The ratings and the raters, as each part of Foil counts them."""
    rows = exported(study, "ratings")
    people = command_json("calibrate", study.name)["humans"]
    [rated] = command_json("report", study.name)["rated"]
    command("release", study.name, "--out", folder)
    on_the_card = re.findall(r"- (\d+) ratings of", (folder / "README.md").read_text())
    ratings = {
        len(rows),
        people["ratings"],
        rated["ratings"],
        sum(map(int, on_the_card)),
        sum(overview.counted_ratings(campaign).count() for campaign in study.campaigns.all()),
    }
    return ratings, {
        len({row["rater"] for row in rows}),
        people["raters"],
        rated["validation"]["raters"],
    }


def withdraw(admin, rater, action):
    address = f"{page_of(rater.campaign)}raters/{rater.pk}/withdrawal/"
    return admin.post(address, {"action": action, "reason": rater.handle}, follow=True)


@pytest.mark.django_db(transaction=True)
def test_stored_repeats_count_once_through_anonymising_and_a_round_trip(
    study, campaigns, ada, admin, tmp_path
):
    rate_twice_as_release_2_allowed(campaigns, ada)
    assert counts(study, tmp_path / "upgraded") == ({ITEMS}, {1})
    assert {row["score"] for row in exported(study, "ratings")} == {3}
    assert reasons(study) == [REPEATED] * ITEMS
    assert Seat.objects.filter(filled=True).count() == ITEMS

    withdraw(admin, campaigns[0].raters.get(), "anonymise")
    assert counts(study, tmp_path / "anonymised") == ({ITEMS}, {1})
    assert not Rater.objects.exclude(user=None) and Rating.objects.count() == 2 * ITEMS

    command("export", "sums", "--out", tmp_path / "export")
    command("import", "study", tmp_path / "export", "--study", "copy")
    copy = type(study).objects.get(name="copy")
    assert counts(copy, tmp_path / "copied") == ({ITEMS}, {1})
    assert {row["score"] for row in exported(copy, "ratings")} == {3}
    assert reasons(copy) == [REPEATED] * ITEMS


@pytest.mark.django_db(transaction=True)
def test_the_earlier_rating_counts_while_the_later_does_not(study, campaigns, ada):
    rate_twice_as_release_2_allowed(campaigns, ada)
    lifecycle.exclude(campaigns[1].raters.get(), "rushed")
    assert [row["score"] for row in exported(study, "ratings")] == [1] * ITEMS
    assert "is excluded from 1 of their 2 campaigns" in command("calibrate", "sums")
    lifecycle.include(campaigns[1].raters.get())
    assert len(exported(study, "ratings")) == Seat.objects.filter(filled=True).count() == ITEMS


def test_nobody_is_handed_what_they_rated_in_another_campaign(study, campaigns, ada):
    first = Annotator(ada, campaigns[0])
    for _ in range(3):
        first.send(score=1)
    second = Annotator(ada, campaigns[1]).rate_all(lambda _: 2)
    assert second.rater.ratings.count() == ITEMS - 3
    # The item that was on her screen in the first campaign is rated by now, too.
    assert not first.open().shown
    assert len({row["rater"] for row in exported(study, "ratings")}) == 1 and reasons(study) == []


def test_a_participant_is_one_person_in_two_campaigns(study):
    for _ in range(2):
        campaign = campaign_on(study, sample=ITEMS, raters=1, limit=5, prolific=CODES)
        Visitor(campaign, from_prolific(campaign)).rate_all(lambda _: 2)
    rows = exported(study, "ratings")
    assert (
        len(rows) == len({row["item"] for row in rows}) == ITEMS
        and len({row["rater"] for row in rows}) == 1
    )


def test_another_form_of_the_text_is_rated_afresh_under_the_same_pseudonym(study, ada):
    for mask in (False, True):
        Annotator(ada, campaign_on(study, sample=ITEMS, mask=mask)).rate_all(lambda _: 2)
    rows = exported(study, "ratings")
    assert len(rows) == 2 * ITEMS and len({row["rater"] for row in rows}) == 1


def test_an_item_that_is_open_in_two_campaigns_counts_once_and_fills_one_seat(
    study, campaigns, ada
):
    tabs = [Annotator(ada, campaign) for campaign in campaigns]
    while tabs[0].question != tabs[1].question:
        tabs[1].send(skip="1", skip_reason="Another reason")
    tabs[0].send(score=1)
    tabs[1].send(score=3)
    assert [row["score"] for row in exported(study, "ratings")] == [3] and reasons(study) == [
        REPEATED
    ]
    assert Seat.objects.get(filled=True).campaign == campaigns[1]


def test_ratings_imported_under_a_raters_pseudonym_are_theirs(study, campaigns, tmp_path):
    visitor = Visitor(campaigns[0])
    visitor.send(score=1)
    unrated = study.items.filter(ratings=None)
    rows = [
        {"item": item.key, "rater": visitor.rater.pseudonym, "kind": "human", "score": 2}
        for item in unrated
    ]
    command("import", "ratings", write_rows(tmp_path / "more.jsonl", rows), "--study", "sums")
    assert counts(study, tmp_path / "release") == ({ITEMS}, {1})
    assert not visitor.open().shown


@pytest.mark.parametrize(("action", "left"), [("anonymise", ITEMS), ("erase", 0)])
def test_a_withdrawal_covers_every_place_and_the_account_cannot_return(
    campaigns, admin, action, left
):
    researcher = signed_in_as("ada", "researcher")
    Annotator(researcher, campaigns[0]).send(score=1, comment="Mine")
    last = Annotator(researcher, campaigns[1]).rate_all(lambda _: 2).rater
    withdraw(admin, last, action)
    assert Rating.objects.count() == left and not Rating.objects.exclude(comment="")
    refused = admin.post(page_of(campaigns[0]), {"action": "add", "username": "ada"}, follow=True)
    assert "has withdrawn from this study" in refused.text and not researcher.user.raters.exists()


def test_an_annotators_account_goes_with_their_last_place(campaigns, ada, admin, tmp_path):
    elsewhere = campaign_on(imported(tmp_path, pair_rows(1), name="other"), sample=1)
    places = [Annotator(ada, campaign).rater for campaign in (campaigns[0], elsewhere)]
    assert "of other may be the same person" in withdraw(admin, places[0], "erase").text
    assert User.objects.filter(username="ada")
    withdraw(admin, places[1], "erase")
    assert not User.objects.filter(username="ada")


def test_a_withdrawal_points_to_links_with_the_same_label(campaigns, admin):
    first = campaigns[0].raters.create(label="Ada Example")
    second = campaigns[1].raters.create(label="ada example")
    stranger = campaigns[1].raters.create(label="Bo")
    page = admin.get(f"{page_of(first.campaign)}raters/{first.pk}/withdrawal/").text
    assert (
        f"raters/{second.pk}/withdrawal/" in page
        and f"raters/{stranger.pk}/withdrawal/" not in page
    )
    assert f"{second.pseudonym} in campaign {second.campaign_id}" in words(
        withdraw(admin, first, "erase")
    )


def test_a_withdrawal_takes_the_name_out_of_what_others_wrote(campaigns, admin):
    ada = campaigns[0].raters.create(label="Ada Example")
    other = Visitor(campaigns[0])
    other.send(score=1, comment="Ada said that this example is adamant. Ask ADA EXAMPLE.")
    withdraw(admin, ada, "anonymise")
    assert (
        other.rater.ratings.get().comment
        == "[withdrawn] said that this example is adamant. Ask [withdrawn]."
    )


def test_a_withdrawal_leaves_the_ordinary_words_of_a_label_in_what_others_wrote(campaigns, admin):
    teacher = campaigns[0].raters.create(label="The Math teacher in Room 2")
    other = Visitor(campaigns[0])
    other.send(score=1, comment="The second reply is bad at Math.")
    withdraw(admin, teacher, "erase")
    assert other.rater.ratings.get().comment == "The second reply is bad at Math."


@pytest.mark.parametrize("upgraded", [False, True])
@pytest.mark.parametrize(
    ("name", "people"),
    [("1", 2), ("B", 2), ("annotator_12", 2), ("Ada Example", 1), ("rater-abcdefabcd12", 1)],
)
@pytest.mark.django_db(transaction=True)
def test_raters_that_two_files_only_number_are_not_taken_for_one_person(
    campaigns, admin, name, people, upgraded
):
    places = [campaign.raters.create(imported_name=name) for campaign in campaigns]
    if upgraded:
        command("migrate", "foil_annotation", "0007")
        ensure_ready()
    withdraw(admin, places[0], "erase")
    assert Rater.objects.count() == people - 1


def test_the_export_of_a_person_who_rated_masked_and_unmasked_is_recognised(study, ada, tmp_path):
    Annotator(ada, campaign_on(study, sample=ITEMS, raters=1)).rate_all(lambda _: 1)
    masked = campaign_on(study, sample=ITEMS, raters=1)
    study.campaigns.filter(pk=masked.pk).update(masked_terms=["hispanic"])
    masked.refresh_from_db()
    Annotator(ada, masked).rate_all(lambda _: 3)
    rows = exported(study, "ratings")
    assert len(rows) == 2 * ITEMS
    command("import", "ratings", write_rows(tmp_path / "own.jsonl", rows), "--study", "sums")
    assert Rating.objects.count() == 2 * ITEMS


def test_typed_answers_are_compared_but_not_quoted(study):
    campaign = campaign_on(
        study, sample=ITEMS, raters=11, limit=2, questionnaire=[{"question": "Your boss?"}]
    )
    for answer in ["Dr Planted"] * 6 + ["Prof Planted"] * 5:
        visitor = Visitor(campaign, onboard=False)
        while 'name="step"' in visitor.page:
            visitor.send(agree="on", answer0=answer)
        visitor.rate_all(lambda _: 2)
    result = command_json("calibrate", "sums", "--by", "boss")
    sizes = {name: group["raters"] for name, group in result["rater_groups"]["groups"].items()}
    assert sizes == {"answer 1": 6, "answer 2": 5} and "Planted" not in str(result)
