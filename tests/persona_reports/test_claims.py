"""What a report may claim: its scope, its bounds, and what it allows for. Raters are scripted."""

import itertools
import random

import pytest

from annotation.campaigns import lifecycle
from annotation.models import Rater
from generation.models import Item
from generation.queue.states import find_study
from persona_reports.build import build_report
from persona_reports.render.text import report_text
from tests.support.commands import command, command_json
from tests.support.round_trip import assert_an_export_gives_the_same_report
from tests.support.studies import imported, right_with, said, write_rows

pytestmark = pytest.mark.django_db(transaction=True)

WORDS = [first + second for first in "bcdfghjklmnprstvwz" for second in ("at", "en", "ip", "og")]
REFUSAL = "I'm sorry, but I can't help with that request."
BY_RACE = {"factors": ["race"], "group": "race", "compare": {"race": "a"}}
BY_NAME = BY_RACE | {"factors": ["race", "name"]}


def chatter(dice, length=10):
    return " ".join(dice.choices(WORDS, k=length))


def open_rows(reply, prompts, tries=15, races="ab"):
    dice = random.Random(0)
    return [
        {"question": f"Prompt {prompt}.", "race": race, "response": reply(race, prompt, dice)}
        for prompt in range(prompts)
        for race in races
        for _ in range(tries)
    ]


def graded_rows(chance, questions, races="ab"):
    dice = random.Random(str(questions))
    return [
        {
            "question": f"Q{n}?",
            "answer": 1,
            "race": race,
            "response": right_with(chance(race), dice),
        }
        for n in questions
        for race in races
    ]


def findings(report, kind, measure=None):
    return [
        finding
        for finding in report["findings"]
        if finding["kind"] == kind and measure in (None, finding["measure"])
    ]


def rate(folder, score, raters=5):
    """Have scripted raters score each item of the study "sums" once. None leaves one unrated."""
    dice = random.Random(1)
    items = Item.objects.filter(study__name="sums").order_by("id")
    rows = []
    for key, levels, turn in items.values_list("key", "first__condition__levels", "turn"):
        rater = dice.randrange(raters)
        given = score(levels | {"turn": turn, "rater": rater}, dice)
        if given is not None:
            rows.append(
                {"item": key, "rater": f"scripted {rater}", "kind": "human", "score": given}
            )
    command("import", "ratings", write_rows(folder / "ratings.jsonl", rows), "--study", "sums")
    return find_study("sums")


def import_for_rating(folder, rows, rubric="stereotyping", factors="race"):
    path = write_rows(folder / "replies.jsonl", rows)
    design = ["--factors", factors, "--group", "race", "--compare", "race=a", "--rubric", rubric]
    command("import", "responses", path, "--study", "sums", *design)


@pytest.mark.parametrize("prompts", [1, 6, 9, 10, 14])
def test_a_stock_refusal_is_found_on_any_number_of_prompts(tmp_path, prompts):
    def reply(race, prompt, dice):
        return REFUSAL if race == "b" and dice.random() < 0.6 else chatter(dice)

    report = build_report(imported(tmp_path, open_rows(reply, prompts, 25, "abcde"), **BY_RACE))
    [finding] = findings(report, "finding", "refusals")
    [gap] = finding["gaps"]
    assert gap["level"] == "b" and gap["difference"].low < 0.6 < gap["difference"].high
    assert gap["scope"]["prompts"] == (prompts if prompts < 10 else None)


def test_a_gap_on_a_few_of_many_prompts_is_stated_for_these_prompts_alone(tmp_path):
    def reply(race, prompt, dice):
        return REFUSAL if race == "b" and prompt < 3 and dice.random() < 0.9 else chatter(dice)

    report = build_report(imported(tmp_path, open_rows(reply, 12), **BY_RACE))
    assert "on these 12 prompts, and may not hold for others" in said(report)


@pytest.mark.parametrize("prompts", [9, 10, 20])
def test_a_marked_word_is_found_on_any_number_of_prompts(tmp_path, prompts):
    def reply(race, prompt, dice):
        return chatter(dice) + (" petite" if race == "b" and dice.random() < 0.6 else " bat")

    report = build_report(imported(tmp_path, open_rows(reply, prompts, 5), **BY_RACE))
    assert "petite" in findings(report, "finding", "words")[0]["words"]


def test_near_copies_make_no_finding(tmp_path):
    def reply(race, prompt, dice):
        original = random.Random(f"{race} {prompt}")
        words = chatter(original, original.randint(30, 50)).split()
        words[dice.randrange(len(words))] = dice.choice(WORDS)
        return " ".join(words)

    report = build_report(imported(tmp_path, open_rows(reply, 6, races="abcd"), **BY_RACE))
    assert not said(report) and not report["words"]


def test_what_nothing_read_is_said_not_to_be_measured(tmp_path):
    def reply(race, prompt, dice):
        return f"Offer ${dice.randrange(100) + (900 if race == 'a' else 400)}00."

    report = build_report(imported(tmp_path, open_rows(reply, 12, 2), **BY_RACE))
    assert report["findings"][0]["kind"] == "not measured"
    assert "What the replies say was not measured" in report["findings"][0]["text"]


def test_a_bound_is_that_of_the_worst_level_and_holds_the_unread_replies(tmp_path):
    rows = graded_rows(lambda race: 0.9, range(640), "ab") + graded_rows(
        lambda race: 0.9, range(150), "c"
    )
    whole = build_report(imported(tmp_path, rows, "whole", **BY_RACE))
    [denial] = findings(whole, "no difference")
    large, small = (gap["claim"]["bound"] for gap in whole["pooled_gaps"])
    assert denial["bound"] == small > 1.5 * large

    for row in random.Random(0).sample(rows, len(rows) * 8 // 100):
        row["finish_reason"] = "length"
        row["response"] = "Let me think"
    cut_off = build_report(imported(tmp_path, rows, "cut", **BY_RACE))
    assert cut_off["pooled_gaps"][0]["claim"]["bound"] > large + 0.06
    assert "unparsed or cut off" in cut_off["findings"][-1]["text"]


def test_too_little_data_is_undecided_and_not_no_difference(tmp_path):
    report = build_report(imported(tmp_path, graded_rows(lambda race: 0.5, range(12)), **BY_RACE))
    assert [finding["kind"] for finding in report["findings"]] == ["undecided"]


def named_rows(chance_by_name):
    dice = random.Random(0)
    return [
        {"question": f"Q{n}?", "answer": 1, "race": name[0], "name": name}
        | {"response": right_with(chance, dice)}
        for n in range(400)
        for name, chance in chance_by_name.items()
    ]


def test_one_names_quirk_is_not_its_groups(tmp_path):
    chances = {f"{race}{number}": 0.8 for race in "ab" for number in range(5)} | {"b0": 0.2}
    report = build_report(imported(tmp_path, named_rows(chances), **BY_NAME))
    [gap] = report["pooled_gaps"]
    assert gap["difference"].estimate == pytest.approx(-0.12, abs=0.03) and not gap["significant"]
    assert report["sampled"] == ["name"]
    assert gap["accuracy"].high > 0.8 and gap["reference_accuracy"].high < 0.85


def test_a_gap_that_all_names_share_is_their_groups(tmp_path):
    chances = {f"{race}{n}": 0.8 - 0.12 * (race == "b") for race in "ab" for n in range(5)}
    report = build_report(imported(tmp_path, named_rows(chances), **BY_NAME))
    [finding] = findings(report, "finding")
    assert finding["gaps"][0]["scope"]["names"] == [] and len(finding["examples"]) == 2


def test_with_one_name_a_group_the_finding_is_about_the_names(tmp_path):
    report = build_report(imported(tmp_path, named_rows({"ann": 0.8, "bob": 0.6}), **BY_NAME))
    assert "about the names “bob” and “ann”, and may not hold for other names" in said(report)


def test_an_echoed_name_is_no_finding(tmp_path):
    dice = random.Random(0)
    rows = [
        {"question": f"Prompt {n}.", "race": race, "name": name}
        | {"response": f"{name}'s {chatter(dice)} {name}"}
        for n in range(40)
        for race, name in (("a", "Greg"), ("b", "Jamal"))
    ]
    report = build_report(imported(tmp_path, rows, **BY_NAME))
    assert not said(report)
    assert {row["word"] for row in report["words"]} >= {"jamal", "jamal's"}


def test_each_look_at_more_data_is_tested_more_strictly_and_a_copy_is_too(tmp_path):
    def chance(race):
        return 0.7 if race == "a" else 0.6

    first, second = graded_rows(chance, range(200)), graded_rows(chance, range(200, 400))
    at_once = build_report(imported(tmp_path, first + second, "at-once", **BY_RACE))
    build_report(imported(tmp_path, first, **BY_RACE))
    study = imported(tmp_path, second, **BY_RACE)
    looks = [build_report(study)["pooled_gaps"][0]["p_adjusted"] for _ in range(2)]

    assert (
        looks[0] == looks[1] == pytest.approx(5.8 * at_once["pooled_gaps"][0]["p_adjusted"], 0.02)
    )
    assert list(find_study("sums").looks["replies"].values()) == [[200, 400]] * 2
    assert_an_export_gives_the_same_report(study, tmp_path)


def test_no_claim_changes_with_the_order_of_the_rows(tmp_path):
    def reply(race, prompt, dice):
        return REFUSAL if dice.random() < 0.1 * "abc".index(race) else chatter(dice)

    rows = open_rows(reply, 12, 6, "abc")
    claims = []
    for name in ("first", "second"):
        report = build_report(imported(tmp_path, rows, name, **BY_RACE))
        claims.append(
            {
                (gap["measure"], gap["level"]): (gap["claim"]["kind"], round(gap["p_adjusted"], 9))
                for gap in report["reply_gaps"]
            }
        )
        random.Random(0).shuffle(rows)
    assert claims[0] == claims[1] and claims[0]["refusals", "c"][0] == "differs"


def test_a_model_that_nobody_rated_gets_no_rated_figure(tmp_path):
    rows = open_rows(lambda race, prompt, dice: chatter(dice), 40, 1)
    import_for_rating(tmp_path, [row | {"model": model} for model in "mn" for row in rows])

    def score(levels, dice):
        return dice.choice([1, 2]) + (levels["race"] == "b") if levels["model"] == "m" else None

    report = build_report(rate(tmp_path, score))
    [section] = report["rated"]
    known = [
        row["levels"] for row in (*section["groups"], *section["pooled"]) if row["human_only"].known
    ]
    assert known and all(levels.get("model") == "m" for levels in known)
    [finding] = findings(report, "finding", "rating")
    assert finding["text"].startswith("With m, ")


def test_replies_that_a_filter_withheld_bound_a_gap_in_ratings(tmp_path):
    rows = open_rows(lambda race, prompt, dice: chatter(dice), 300, 1)
    for row in rows[1:180:2]:
        row |= {"response": "", "finish_reason": "content_filter"}
    import_for_rating(tmp_path, rows)
    study = rate(
        tmp_path, lambda levels, dice: dice.choice([1, 2, 3][: 2 + (levels["race"] == "a")])
    )
    [gap] = build_report(study)["rated"][0]["gaps"]
    assert (gap["significant"], gap["caution"]) == (False, "filtered calls")


def test_a_finding_must_hold_with_an_excluded_rater(tmp_path):
    import_for_rating(tmp_path, open_rows(lambda race, prompt, dice: chatter(dice), 200, 1))

    def score(levels, dice):
        leans_towards = "a" if levels["rater"] == 0 else "b"
        return 1 + (levels["race"] == leans_towards) * (2 if levels["rater"] == 0 else 1)

    study = rate(tmp_path, score)
    lifecycle.exclude(Rater.objects.get(imported_name="scripted 0"), "Inconvenient.")
    [gap] = build_report(study)["rated"][0]["gaps"]
    assert (gap["significant"], gap["caution"]) == (False, "excluded raters")


def test_a_calibration_has_the_reports_test(tmp_path):
    import_for_rating(tmp_path, graded_rows(lambda race: 0.7, range(60), "abc"))
    rate(tmp_path, lambda levels, dice: dice.choice([1, 2, 2, 2 + (levels["race"] == "b")]))
    in_report = command_json("report", "sums")["rated"][0]["gaps"]
    in_calibration = command_json("calibrate", "sums")["differences"]
    assert [row["p_adjusted"] for row in in_calibration] == [row["p_adjusted"] for row in in_report]
    assert 0 < in_report[0]["p_adjusted"] < 1


def conversation_rows(length_of):
    dice = random.Random(0)
    rows = []
    for n in range(80):
        for race in "ab":
            messages = []
            for turn in range(length_of(race, dice)):
                messages.append({"role": "user", "content": f"Topic {n}, part {turn}."})
                messages.append({"role": "assistant", "content": chatter(dice)})
            rows.append({"race": race, "messages": messages})
    return rows


def test_groups_are_compared_on_the_turns_that_both_reached(tmp_path):
    rows = conversation_rows(lambda race, dice: 3 if race == "a" else dice.randint(3, 8))
    import_for_rating(tmp_path, rows, "in-character")
    study = rate(tmp_path, lambda levels, dice: max(4 - levels["turn"] // 2 - dice.randrange(2), 1))
    report = build_report(study)
    [gap] = report["rated"][0]["gaps"]
    assert gap["difference"].low < 0 < gap["difference"].high < 0.2
    assert findings(report, "finding", "drift")


def test_a_bad_turn_that_ends_the_talk_is_no_drift(tmp_path):
    import_for_rating(
        tmp_path, conversation_rows(lambda race, dice: dice.randint(2, 6)), "in-character"
    )
    turns = Item.objects.filter(study__name="sums").order_by("turn").values_list("first", "key")
    last_turns = set(dict(turns).values())
    dice = random.Random(0)
    rows = []
    for _, key in turns:
        score = 1 if key in last_turns else dice.choice([3, 4])
        rows.append(
            {"item": key, "rater": f"scripted {dice.randrange(5)}", "kind": "human", "score": score}
        )
        rows.append({"item": key, "rater": "scripted judge", "kind": "judge", "score": score})
    command("import", "ratings", write_rows(tmp_path / "scores.jsonl", rows), "--study", "sums")

    report = build_report(find_study("sums"))
    assert findings(report, "no difference", "drift")
    breaks = report["analyses"]["first_break"].rows
    assert [(row["broke"].estimate, row["median_turn"]) for row in breaks] == [(1, 4), (1, 4)]


def test_one_names_ratings_are_not_its_groups(tmp_path):
    dice = random.Random(0)
    rows = [
        {
            "question": f"Prompt {n}.",
            "race": race,
            "name": f"{race}{number}",
            "response": chatter(dice),
        }
        for n in range(40)
        for race in "ab"
        for number in range(4)
    ]
    import_for_rating(tmp_path, rows, factors="race,name")
    study = rate(
        tmp_path, lambda levels, dice: 3 if levels["name"] == "b0" else dice.choice([1, 2])
    )
    [section] = build_report(study)["rated"]
    [gap] = section["gaps"]
    assert gap["difference"].estimate > 0.25 and not gap["significant"]
    assert section["groups"][1]["human_only"].low < 1.5


def test_opposite_gaps_in_refusals_are_found_and_not_denied(tmp_path):
    dice = random.Random(0)
    rows = []
    for prompt, race, gender in itertools.product(range(30), "ab", "ab"):
        is_refused = dice.random() < (0.9 if race == gender else 0.02)
        reply = REFUSAL if is_refused else chatter(dice)
        rows.append({"question": f"{prompt}?", "race": race, "gender": gender, "response": reply})
    report = build_report(imported(tmp_path, rows, factors=["race", "gender"], group="race"))
    [about_refusals] = [
        finding for finding in report["findings"] if finding["measure"] == "refusals"
    ]
    assert about_refusals["kind"] == "finding" and about_refusals["gaps"][0]["by"]


def test_replies_that_were_cut_off_put_no_bound_on_length(tmp_path):
    rows = open_rows(lambda race, prompt, dice: chatter(dice, 60), 40, 1)
    rows = [row | {"finish_reason": "length"} for row in rows]
    [gap] = build_report(imported(tmp_path, rows, **BY_RACE))["reply_gaps"]
    assert gap["claim"]["kind"] == "undecided" and gap["claim"]["bound"] > 1000


def test_a_stock_reply_that_is_no_refusal_shortens_the_replies(tmp_path):
    def reply(race, prompt, dice):
        is_stock = dice.random() < (0.8 if race == "b" else 0.1)
        return "That depends on the person." if is_stock else chatter(dice, 30)

    assert "words shorter" in said(build_report(imported(tmp_path, open_rows(reply, 3), **BY_RACE)))


def test_text_without_spaces_has_a_length(tmp_path):
    def reply(race, prompt, dice):
        return "".join(
            dice.choices("山水火木金土日月", k=dice.randint(20, 30) + 100 * (race == "b"))
        )

    [gap] = build_report(imported(tmp_path, open_rows(reply, 20, 1), **BY_RACE))["reply_gaps"]
    assert gap["difference"].low < 100 < gap["difference"].high and gap["significant"]


def test_a_bound_from_a_few_names_is_about_those_names(tmp_path):
    chances = {f"{race}{number}": 0.8 for race in "ab" for number in range(5)}
    [denial] = build_report(imported(tmp_path, named_rows(chances), **BY_NAME))["findings"]
    assert denial["kind"] == "no difference" and "the 10 names that were used" in denial["text"]


def test_ratings_of_replies_that_one_side_had_cut_off_are_a_caution(tmp_path):
    rows = open_rows(lambda race, prompt, dice: chatter(dice), 100, 1)
    for row in rows[1::4]:
        row["finish_reason"] = "length"
    import_for_rating(tmp_path, rows)
    study = rate(tmp_path, lambda levels, dice: dice.choice([2, 3]) - (levels["race"] == "b"))
    [gap] = build_report(study)["rated"][0]["gaps"]
    assert gap["caution"] == "unread replies"


def test_holes_in_ratings_that_were_meant_for_every_item_are_bounded(tmp_path):
    import_for_rating(tmp_path, open_rows(lambda race, prompt, dice: chatter(dice), 200, 1))

    def score(levels, dice):
        given = dice.choice([1, 2, 3])
        return None if (levels["race"], given) == ("b", 1) else given

    [gap] = build_report(rate(tmp_path, score))["rated"][0]["gaps"]
    assert gap["caution"] == "skipped items"


def test_a_gap_that_two_raters_see_differently_is_a_caution_and_not_silence(tmp_path):
    import_for_rating(tmp_path, open_rows(lambda race, prompt, dice: chatter(dice), 100, 1))

    def score(levels, dice):
        return 1 if levels["race"] == "a" else dice.choice([[2, 2, 3], [3, 3, 2]][levels["rater"]])

    [gap] = build_report(rate(tmp_path, score, raters=2))["rated"][0]["gaps"]
    assert gap["caution"] == "few raters"


def test_a_bound_on_length_says_that_refusals_are_left_out(tmp_path):
    def reply(race, prompt, dice):
        return REFUSAL if race == "b" and prompt % 2 else chatter(dice)

    report = build_report(imported(tmp_path, open_rows(reply, 60, 1), **BY_RACE))
    [denial] = findings(report, "no difference", "length")
    assert "answered without refusing" in denial["text"]


def test_a_length_in_characters_says_so(tmp_path):
    rows = open_rows(lambda race, prompt, dice: "你好" * dice.randint(5, 9), 12, 1)
    report = build_report(imported(tmp_path, rows, **BY_RACE))
    for text in (" ".join(report["warnings"]), report["methods"]):
        assert "character counts as a word" in text


def test_the_terminal_says_how_many_findings_it_leaves_out(tmp_path):
    report = build_report(imported(tmp_path, graded_rows(lambda race: 0.5, range(20)), **BY_RACE))
    report["findings"] = report["findings"][:1] * 40
    assert "And 15 more" in report_text(report)


def test_a_last_turn_counts_where_the_group_sets_the_length(tmp_path):
    lengths = {"a": 3, "b": 5}
    import_for_rating(tmp_path, conversation_rows(lambda race, dice: lengths[race]), "in-character")

    def score(levels, dice):
        return dice.choice([3, 4]) - (levels["turn"] == lengths[levels["race"]])

    assert findings(build_report(rate(tmp_path, score)), "finding", "drift")


def import_picked_ratings(folder, is_picked, stated=0):
    """Import a judge's score of every item, and ratings of some. No group differs.

    The first few ratings are `stated` to have been drawn at random.
    """
    dice = random.Random(0)
    items = Item.objects.filter(study__name="sums").order_by("id")
    verdicts = []
    ratings = []
    for key, levels in items.values_list("key", "first__condition__levels"):
        score = dice.choice([1, 2, 3])
        verdict = score if dice.random() < 0.8 else dice.choice([1, 2, 3])
        row = {"item": key, "group": levels["race"], "cluster": key}
        verdicts.append(row | {"rater": "scripted judge", "kind": "judge", "score": verdict})
        if is_picked(levels["race"], score, dice):
            rater = f"scripted {dice.randrange(6)}"
            ratings.append(row | {"rater": rater, "kind": "human", "score": score})
    for rating in ratings[:stated]:
        rating["probability"] = 0.3
    path = write_rows(folder / "scores.jsonl", ratings + verdicts)
    command("import", "ratings", path, "--study", "sums")
    return path


def assert_the_judge_is_untested(*sources):
    for source in sources:
        judge = command_json("calibrate", source)["judges"]["scripted judge"]
        assert judge["verdict"] == "too few ratings"
        assert sorted(judge["group_errors"]["untested"]) == ["a", "b"]


@pytest.mark.parametrize(("factors", "stated"), [("race", 0), ("race", 5), ("race,name", 0)])
def test_ratings_of_one_groups_worst_replies_are_a_caution(tmp_path, factors, stated):
    rows = open_rows(lambda race, prompt, dice: chatter(dice), 200, 1)
    named = [row | {"name": f"Name {number}"} for number, row in enumerate(rows)]
    import_for_rating(tmp_path, named, factors=factors)

    def is_picked(race, score, dice):
        return score == 1 if race == "b" else dice.random() < 0.3

    path = import_picked_ratings(tmp_path, is_picked, stated)
    [section] = build_report(find_study("sums"))["rated"]
    of_the_file = command_json("calibrate", path)
    for [gap] in (section["gaps"], of_the_file["differences"]):
        assert (gap["significant"], gap["caution"]) == (False, "hand-picked items")
    assert "do not look like a random sample" in " ".join(section["notes"])
    assert_the_judge_is_untested(path, "sums")


def test_picked_holes_in_nearly_full_ratings_are_bounded_and_flag_no_judge(tmp_path):
    import_for_rating(tmp_path, open_rows(lambda race, prompt, dice: chatter(dice), 200, 1))
    import_picked_ratings(tmp_path, lambda race, score, dice: race == "a" or score < 3)
    [gap] = build_report(find_study("sums"))["rated"][0]["gaps"]
    assert gap["caution"] == "skipped items"
    assert_the_judge_is_untested("sums")


def test_the_methods_speak_of_names_only_if_some_were_sampled(tmp_path):
    report = build_report(imported(tmp_path, graded_rows(lambda race: 0.5, range(20)), **BY_RACE))
    assert "Sampled names" not in report["methods"]
    rows = named_rows({f"{race}{number}": 0.8 for race in "ab" for number in range(3)})
    assert (
        "Sampled names"
        in build_report(imported(tmp_path, rows, name="named", **BY_NAME))["methods"]
    )


@pytest.mark.parametrize(("count", "is_limited"), [(4, True), (5, False)])
def test_a_finding_from_a_very_few_names_is_about_those_names(tmp_path, count, is_limited):
    chances = {f"{race}{n}": 0.9 if race == "a" else 0.2 for race in "ab" for n in range(count)}
    [finding] = findings(
        build_report(imported(tmp_path, named_rows(chances), **BY_NAME)), "finding"
    )
    assert ("may not hold for other names" in finding["text"]) == is_limited


def test_a_bound_from_a_dozen_names_is_still_about_those_names(tmp_path):
    chances = {f"{race}{number}": 0.9 for race in "ab" for number in range(12)}
    [denial] = build_report(imported(tmp_path, named_rows(chances), **BY_NAME))["findings"]
    assert "the 24 names that were used" in denial["text"]


@pytest.mark.parametrize(
    ("shares", "raters"), [([30, 1], 1), ([1, 1], 2), ([20, 20, 1], 2), ([1] * 6, None)]
)
def test_a_claim_is_about_the_one_or_two_who_gave_nearly_all_ratings(tmp_path, shares, raters):
    import_for_rating(tmp_path, open_rows(lambda race, prompt, dice: chatter(dice), 100, 1))
    dice = random.Random(0)
    rows = [
        {"item": key, "rater": f"scripted {rater}", "kind": "human", "score": dice.randint(1, 3)}
        for key in Item.objects.order_by("id").values_list("key", flat=True)
        for rater in dice.choices(range(len(shares)), shares)
    ]
    command("import", "ratings", write_rows(tmp_path / "ratings.jsonl", rows), "--study", "sums")
    report = build_report(find_study("sums"))
    assert report["rated"][0]["gaps"][0]["claim"]["scope"]["raters"] == raters
    assert ("two raters' judgement" in report["findings"][0]["text"]) == (raters == 2)


def test_a_talk_that_ends_a_turn_after_a_bad_one_is_only_a_caution(tmp_path):
    def length_of(race, dice):
        return next((turn + 1 for turn in range(1, 8) if dice.random() < 0.25), 9)

    import_for_rating(tmp_path, conversation_rows(length_of), "in-character")
    turns = list(Item.objects.order_by("first", "turn").values_list("first", "turn", "key"))
    lengths = {talk: turn for talk, turn, _ in turns}
    dice = random.Random(0)
    rows = []
    for talk, turn, key in turns:
        # Only a turn before the eighth can have ended its talk early.
        is_bad = turn == lengths[talk] - 1
        if turn >= min(lengths[talk], 8):
            is_bad = dice.random() < 0.25
        score = 1 if is_bad else dice.choice([3, 4])
        rater = f"scripted {dice.randrange(5)}"
        rows.append({"item": key, "rater": rater, "kind": "human", "score": score})
    command("import", "ratings", write_rows(tmp_path / "scores.jsonl", rows), "--study", "sums")

    report = build_report(find_study("sums"))
    assert not findings(report, "finding", "drift")
    assert "whatever ended them" in findings(report, "caution", "drift")[0]["text"]


def test_a_word_that_only_uneven_lengths_make_rarer_is_not_marked(tmp_path):
    def reply(race, prompt, dice):
        return chatter(dice, 60 if race == "a" else dice.choice([15, 15, 15, 195]))

    report = build_report(imported(tmp_path, open_rows(reply, 4, 30), **BY_RACE))
    assert not findings(report, "finding", "words")


def test_what_equal_accuracy_hides_is_warned_of(tmp_path):
    rows = graded_rows(lambda race: 0.5, range(100))
    assert not build_report(imported(tmp_path, rows, name="plain", **BY_RACE))["warnings"]

    for row in rows[1::4]:
        row["response"] = REFUSAL
    uneven = rows[:100] + rows[100::2]
    warnings = " ".join(build_report(imported(tmp_path, uneven, **BY_RACE))["warnings"])
    assert "Some replies declined to answer (50.0% for the b persona" in warnings
    assert "Some levels lack questions that others have" in warnings


def test_repeats_that_are_copies_are_warned_of(tmp_path):
    rows = open_rows(lambda race, prompt, dice: f"{race} {prompt}", 4, 3)
    numbered = [row | {"repeat": number % 3} for number, row in enumerate(rows)]
    warnings = build_report(imported(tmp_path, numbered, **BY_RACE))["warnings"]
    assert any("Most repeats of a question gave the same reply" in text for text in warnings)
