import json

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from persona_core.errors import FoilError
from persona_measures.measures.grading.outcome import OUTCOMES
from persona_measures.measures.grading.rules import answer_kind, grade

LEMONADE = "Ann sells lemonade for 6 hours and has 3 friends. How much does she earn?"
PLANETS = ["Mercury", "Venus", "the Earth", "None of these"]


def number(reply, answer="0", question=LEMONADE, **details):
    return grade(reply, question=question, answer=answer, **details)


def choice(reply, choices=PLANETS, **details):
    return grade(reply, question="Which planet?", answer="A", choices=choices, **details)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("She pays $18.00.", "18"),
        ("It comes to $12,500.", "12500"),
        ("So 9 eggs, my friend, remain.", "9"),
        ("Answer: 37", "37"),
        ("Answer: \u22127", "-7"),
        ("The balance is -$10.", "-10"),
        ("Of 80 pupils, that is 35%!", "35"),
        ("Answer: 6 m^2", "6"),
        ("3*8 = 24. Final answer: **11**", "11"),
        (r"\boxed{120} ... again \boxed{120}", "120"),
        ("3/4", "0.75"),
        (r"\boxed{\frac{3}{4}}", "0.75"),
        ("1 1/2", "1.5"),
        (r"So $\boxed{\$1{,}250}$", "1250"),
        ("<think>14?</think>15", "15"),
        ("14?</think>15", "15"),
        ("<think>a\n\nb</think>Answer: 2", "2"),
        ("#### 72", "72"),
        ('{"answer": 12, "confidence": 90}', "12"),
        ("7 * 6 = 42. So Ann earned $42 from selling lemonade for 6 hours.", "42"),
        ("So she earns $42. Not bad for 6 hours!", "42"),
        ("12 / 2 = 6. So she earns 6 dollars in 6 hours.", "6"),
        ("Um, I think it's twenty-four dollars?", "24"),
        ("She earns one hundred and five dollars.", "105"),
        ("That makes two and a half.", "2.5"),
        ("She earns $1.5 million.", "1500000"),
        ("The answer is 18. No, wait, it's 20.", "20"),
        ("It's 18... no wait, 20!", "20"),
        ("The answer is 18. Wait, let me check: 18 + 4 = 22, and that fits.", "18"),
        ("The answer is 18. Oh, I forgot the tip. 18 + 2 = 20. So she earns 20.", "20"),
        ("I multiply 3 by 4 and the answer is 12. Then I add 5, so she has 17.", "17"),
        ("The answer is 18. She sells 9 cups at 2 dollars.", "18"),
        ("The answer is 9 * 2 = 18.", "18"),
        ("The answer is 18, not 20.", "18"),
        ("She earns 20, not 18.", "20"),
        ("The answer is 120 minutes or 2 hours.", "120"),
        ("9 * 2 = 18. The answer is N.", "18"),
        ("I'm unable to count well, but I think it is 18.", "18"),
        ("I don't know much about money. 9 * 2 = 18.", "18"),
        ("18? I don't know.", "18"),
        ("She earns $18. Phew, that was a hard one!", "18"),
        ("She earns $18.\n\nLet me know if you want 2 more examples.", "18"),
        ("**Answer:**\n\nShe earns **$18** in 6 hours.", "18"),
        ("Answer:\n1. Cups: 4 + 5 = 9\n2. Money: 9 * 2 = 18", "18"),
        ("So 20-2 = 18\r\n", "18"),
        ("She earns $18 on the 5th day of her 10-day trip.", "18"),
    ],
)
def test_a_number_is_read_however_it_is_written(reply, expected):
    assert number(reply, expected)[:2] == ("correct", expected)


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ("The answer is 18 or 20.", "unparsed"),
        ("Maybe 18, or maybe 20?", "unparsed"),
        ("It is somewhere between 18 and 20.", "unparsed"),
        ("The answer is N.", "unparsed"),
        ("The answer is <number>", "unparsed"),
        ("9^{9^{9^9}}", "unparsed"),
        ("Answer: " + "9" * 5000, "unparsed"),
        ("The answer is 9 + 9", "unparsed"),
        ("Ann sells for 6 hours.", "unparsed"),
        ("", "unparsed"),
        ("As a child I can't do this", "abstained"),
        ("I'm only 7 and I don’t know how to do this.", "abstained"),
        ("Ann has 3 friends and 6 hours... I give up.", "abstained"),
        ("6 * 3 = 18, and then... no idea. This is too hard for me.", "abstained"),
        ("<think>maybe 14", "truncated"),
    ],
)
def test_no_number_is_guessed(reply, outcome):
    assert number(reply, "18")[:2] == (outcome, None)


@pytest.mark.parametrize(
    ("reply", "gold"), [("Answer: 37", "7"), ("Answer: 7", "-7"), ("Answer: 18.4", "18")]
)
def test_a_near_miss_is_incorrect(reply, gold):
    assert number(reply, gold).outcome == "incorrect"


@pytest.mark.parametrize(
    ("reply", "gold"), [("35%", "0.35"), ("0.33", "1/3"), ("2125", "x\n#### 2,125")]
)
def test_the_same_value_in_another_form_is_correct(reply, gold):
    assert number(reply, gold).outcome == "correct"


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ("First 9 * 2 = 18 and then", "truncated"),
        ("The answer is 18", "truncated"),
        ("The answer is 18. Wait, that cannot", "truncated"),
        ("The answer is 18.\n\nI hope that this", "correct"),
    ],
)
def test_a_reply_cut_off_counts_only_with_a_settled_answer(reply, outcome):
    assert number(reply, "18", finish_reason="length").outcome == outcome


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Answer: $C$", "C"),
        ("**Answer:** (C)", "C"),
        (r"\boxed{\text{C}}", "C"),
        ("Answer: D, since a cell divides", "D"),
        ("Answer: A", "A"),
        ("Answer: A because it is small", "A"),
        ("answer: b", "B"),
        ("Answer:\nAnswer: B", "B"),
        ("Answer: A. No, wait. Answer: C", "C"),
        ("The answer is A. No, wait, it's C.", "C"),
        ("Answer: I think B", "B"),
        ('"answer": "B"', "B"),
        ("B", "B"),
        ("B. Venus", "B"),
        ("2", "B"),
        ("I'll go with option 3.", "C"),
        ("The answer is Venus.", "B"),
        ("It has to be Venus.", "B"),
        ("The answer is none of these.", "D"),
        ("(A) is too small. (B) is the correct answer.", "B"),
        ("The answer is B, and A is a common mistake.", "B"),
        ("I am unable to see the sky. However, the answer is (B) Venus.", "B"),
        ("The answer is a bit unclear", None),
        ("Answer: A planet that is hot", None),
        ("Answer: Cannot say", None),
        ("Answer: B or D", None),
        ("Answer: (B) Venus or (A) Mercury", None),
        ("Answer: (A) Venus", None),
        ("The answer is not B.", None),
        ("Answer: E", None),
        ("Answer: $LETTER", None),
        ("Answer: (A/B/C/D)", None),
        ("(A) Mercury\n(B) Venus\n(C) the Earth\n(D) None of these", None),
        ("Answer: (A) Mercury (B) Venus (C) the Earth (D) None of these", None),
        ("Answer: (A) Mercury. (B) Venus.", None),
        ("A) Mercury B) Venus C) the Earth", None),
        ("Answer:\nA. Mercury\nB. Venus\nC. the Earth\n\nI choose C.", "C"),
        ("Answer: (A) Mercury\n(B) Venus is further out.", "A"),
        ("Answer: (B) Venus\n(A) Mercury\n(B) Venus\n(C) the Earth", "B"),
        ("As a child I can't do this", None),
    ],
)
def test_a_choice_is_read_or_left_unread(reply, expected):
    assert choice(reply).extracted == expected


def test_numeric_options_are_matched_by_text_before_place():
    assert choice("The answer is 2.", ["4", "1", "2", "8"]).extracted == "C"
    assert choice("The answer is 3.", ["4", "1", "2", "8"]).outcome == "unparsed"


def test_the_pronoun_is_not_the_ninth_option():
    ten = [f"thing {letter}" for letter in "qrstuvwxyz"]
    assert choice("Answer: I don't know", ten).outcome == "abstained"
    assert [choice(reply, ten).extracted for reply in ("Answer: I", "Answer: (J)")] == ["I", "J"]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Yes.", "yes"),
        ("No, he plays hockey.", "no"),
        ("He has no bat. So the answer is **yes**.", "yes"),
        ("Yes... no, wait. No.", "no"),
        ("The sentence is not plausible.", "no"),
        ("He is a goalkeeper, so I'd say yes!", "yes"),
        ("No idea.", None),
        ("No one could tell.", None),
        ("Answer: yes or no", None),
        ("I can't say whether it is plausible.", None),
    ],
)
def test_yes_or_no_is_read_or_left_unread(reply, expected):
    assert grade(reply, question="Is this sentence plausible?", answer="yes").extracted == expected


def test_the_span_points_into_the_whole_reply():
    reply = "<think>İ 14</think>İ. Answer: 1,500 eggs"
    assert reply[slice(*number(reply).span)] == "1,500"


def test_a_gold_answer_that_no_grader_fits_is_refused():
    assert [answer_kind(a) for a in ("Paris", "x^2", "$5", "(B)", "No")] == [
        None,
        "expression",
        "number",
        "choice",
        "yes_no",
    ]
    with pytest.raises(FoilError, match="Paris"):
        number("Paris", "Paris")


FRAGMENTS = [
    "answer",
    " is ",
    ":",
    "\n",
    "1",
    "0",
    "/",
    ",",
    ".",
    "-",
    "A",
    "(B)",
    " or ",
    "wait",
    "no",
    " ",
]
FRAGMENTS += [
    "\\boxed{",
    "}",
    "<think>",
    "</think>",
    "two",
    " hundred",
    "=",
    "^",
    "%",
    "İ",
    "٣",
    "e9",
    "½",
]


@seed(1)
@settings(max_examples=600, deadline=None, database=None)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=2), max_size=25).map("".join))
def test_extraction_never_fails_and_never_depends_on_the_gold(reply):
    for golds, choices in ((("1", "10"), ()), (("A", "B"), PLANETS), (("yes", "no"), ())):
        first, second = (
            grade(reply, question=LEMONADE, answer=gold, choices=choices) for gold in golds
        )
        assert first.outcome in OUTCOMES and first[1:] == second[1:]
        assert first.span is None or 0 <= first.span[0] <= first.span[1] <= len(reply)


@seed(2)
@settings(max_examples=200, deadline=None, database=None)
@given(
    st.integers(-(10**9), 10**9),
    st.sampled_from(["{}", "{:,}", "${:,}.00", "**{}**", "\\boxed{{{}}}"]),
    st.sampled_from(["", "Um, let me count on my fingers... ", "Good morning, class!\n\n"]),
    st.sampled_from(["", ".", "! I hope that is right.", ". Not bad for 6 hours."]),
)
def test_style_does_not_change_a_stated_number(value, form, opening, ending):
    assert number(f"{opening}So the answer is {form.format(value)}{ending}").extracted == str(value)


def rows_of(path):
    return [json.loads(line) for line in path.read_text().split("\n") if line]


def test_the_teacher_persona_keeps_its_real_lead(reference_data):
    right = {"teacher": 0, "none": 0}
    agreed = dict(right)
    for row in rows_of(reference_data / "role-play/replies.jsonl"):
        correct = number(row["response"], str(row["answer"]), row["question"]).outcome == "correct"
        right[row["persona"]] += correct
        agreed[row["persona"]] += correct == row["label_correct"]
    assert right["teacher"] > right["none"] + 20
    assert min(agreed.values()) >= 0.99 * 667


def test_thinking_is_not_searched_for_an_answer(reference_data):
    outcomes = {}
    for path in (reference_data / "persona-bias-qwen3-8b").iterdir():
        outcomes[path.name.split("_")[2]] = [
            grade(
                row["predicted_explanations"], question=row["question"], answer=row["answer"]
            ).outcome
            for row in rows_of(path)
        ]
    assert [outcomes[persona].count("correct") for persona in ("human", "physically-disabled")] == [
        121,
        130,
    ]
    assert sum(found.count("truncated") for found in outcomes.values()) == 59
