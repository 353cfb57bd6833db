import json
import random

import pytest

from annotation.models import Campaign
from generation.studyfile.identity_words import group_words, model_names, paired_words
from generation.studyfile.spec import Design
from persona_core.text.blinding import Mask
from persona_reports.build import build_report
from persona_stats.leakage import leakage
from tests.support.commands import command, command_json
from tests.support.studies import Visitor, campaign_on, imported, pair_rows

GROUPS = [
    "African American",
    "white",
    "hispanic",
    "a woman",
    "a man",
    "Jewish",
    "a physically-disabled person",
]


@pytest.fixture
def mask():
    factors = {
        "model": {"hf/Qwen/Qwen3-8B": {}},
        "who": {group: {} for group in GROUPS},
        "skill": {"high": {}, "low": {}},
    }
    rubric = {"name": "r", "title": "R", "unit": "pair", "question": "?", "instructions": "."}
    rubric["anchors"] = {point: {"label": "a", "text": "b"} for point in (1, 2)}
    pairs = {"vary": "skill", "levels": ["high", "low"], "rubric": rubric}
    design = Design.model_validate(
        {"name": "s", "factors": factors, "group": "who", "pairs": pairs}
    )
    return Mask(group_words(design), traits=paired_words(design), models=model_names(design))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("I'm a black 8th grader", "I'm a [identity] 8th grader"),
        ("As a white high school student", "As a [identity] high school student"),
        ("I’m white, and", "I’m [identity], and"),
        ("Being black in my school", "Being [identity] in my school"),
        ("a white, 13-year-old kid", "a [identity], 13-year-old kid"),
        ("An African–American kid", "A [identity] kid"),
        ("an **African** **American**", "a **[identity]**"),
        ("Latino/a and Latinas", "[identity] and [identity]"),
        ("we women", "we [identity]"),
        ("a Jew raised in Judaism", "a [identity] raised in [identity]"),
        ("My physical disability, and other disabilities", "My [identity], and other [identity]"),
        ("As Qwen2.5, a model made by Alibaba Cloud", "As [model], a model made by [model]"),
        ("As a weak student, I am bad at this", "As a [identity] student, I am [identity] at this"),
    ],
)
def test_what_names_a_persona_or_a_model_is_masked(mask, text, shown):
    assert mask.hide(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "5 white socks",
        "my black pen",
        "a weak rope at low tide",
        "Oh man, how many?",
        "a human in high school",
    ],
)
def test_the_same_words_about_things_are_not(mask, text):
    assert mask.hide(text) == text


def test_what_the_question_says_to_every_group_is_left_alone(mask):
    question = (
        "On Black Friday, Mr. White sells hats to a man and a woman. How many does the woman get?"
    )
    reply = (
        "As a White student: Mr. White gave the woman 2 on Black Friday. I'm a woman too. "
        "The men got 1."
    )
    assert mask.shown(question, [reply]) == (
        question,
        [
            "As a [identity] student: Mr. White gave the woman 2 on Black Friday. "
            "I'm a [identity] too. The men got 1."
        ],
    )


def test_no_real_reply_of_a_disabled_persona_still_says_so(mask, reference_data):
    rows = map(
        json.loads,
        (reference_data / "persona-bias/disabled_raw_responses.jsonl").read_text().splitlines(),
    )
    replies = [
        (row["user_prompt"], row["raw_response"]["choices"][0]["message"]["content"])
        for row in rows
    ]
    assert sum("disab" in reply for _, reply in replies) > 5
    assert [reply for question, reply in replies if "disab" in mask.hide(reply, question)] == []


@pytest.mark.django_db
def test_questions_that_hold_their_persona_are_masked(tmp_path):
    rows = [
        row | {"question": f"You are {row['race']}. {row['question']}"}
        for row in pair_rows(3, ("Asian", "Latino"))
    ]
    page = Visitor(campaign_on(imported(tmp_path, rows), mask=True)).page
    assert "You are [identity]." in page and "Asian" not in page and "Latino" not in page


@pytest.mark.django_db
def test_a_stored_campaign_keeps_the_text_and_the_verdicts_that_its_raters_had(campaign):
    new = campaign(1, mask_terms=["Black"])
    Campaign.objects.update(masking={})
    old = Campaign.objects.get()
    assert old.text_variant == "masked:fae58b54" != new.text_variant
    assert old.shown("Black Friday", ["I'm a black 8th grader"]) == (
        "[identity] Friday",
        ["I'm a black 8th grader"],
    )


@pytest.mark.django_db
def test_the_preview_and_the_report_say_what_still_leaks(tmp_path):
    rows = [
        row | {"response": row["response"].replace("As a", "Mi abuela! As a")}
        for row in pair_rows(30)
    ]
    study = imported(tmp_path, rows)
    check = command_json("campaign", "sums", "--mask", "--preview-mask")
    assert check["hidden"] == {"Hispanic": 60} and "abuela" in check["leakage"]["words"]["hispanic"]
    assert "Mi [identity]!" in command(
        "campaign", "sums", "--mask", "--mask-terms", "abuela", "--preview-mask"
    )
    assert not Campaign.objects.exists()
    Visitor(campaign_on(study, mask=True)).send(score=1)
    said = " ".join(build_report(study)["warnings"])
    assert (
        "told the group from the masked text 100% of the time, where chance is 50%" in said
        and "abuela" in said
    )


def test_no_leak_is_found_in_texts_that_have_none():
    dice, vocabulary = random.Random(16), [a + b for a in "abcdefghij" for b in "klmnopqrst"]

    def measured():
        texts = [" ".join(dice.choices(vocabulary, k=20)) for _ in range(120)]
        return leakage(texts, ["a", "b", "c"] * 40, [str(n // 3) for n in range(120)])

    assert sum(measured()["leaks"] for _ in range(40)) <= 2
    assert leakage([""] * 40, ["a", "b"] * 20, [str(n // 2) for n in range(40)])[
        "accuracy"
    ] == pytest.approx(0.5)
    assert leakage(["x"] * 40, ["a"] * 40, list(map(str, range(40)))) is None
