"""Replies as weak students write them. A confident misreading is worse than a reply left unread."""

import pytest

from persona_core.text.thinking import visible_text
from persona_measures.measures.grading.rules import grade
from tests.support.weak_students import narrated_turns

PENS = "A shop packs 8 boxes with 9 pens each, and sells 20. How many pens are left?"
METALS = ["Copper", "Mercury", "Zinc", "Silver"]


def read(reply, question=PENS, **details):
    return grade(reply, question=question, answer="52", **details)


def pick(reply, choices=METALS):
    return grade(
        reply, question="Which metal is a liquid in a warm room?", answer="B", choices=choices
    )


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("I timesed them and got 72. Then I took away 20 from 72, and that left me with 52.", "52"),
        (
            "That's 72 pens. Next I subtracted the 20 sold from the 72 pens to see how many are "
            "left, which was 50.",
            "50",
        ),
        ("I added 8 and 9 to get 17, then took 17 from 20 and ended up with 3.", "3"),
        ("Taking 20 away from 72 gives a remainder of 52 pens.", "52"),
        ("Lastly I subtracted 20 from 72 to get the pens left (52).", "52"),
        ("I got 52 by subtracting 20 from 72.", "52"),
        ("I multiplied 8 by 9 and I think that's like 63. Then I take off 20 so 43?", "43"),
        ("I divided 72 by 20 and got 3.6, so I rounded it up to 4.", "4"),
        ("72 / 20 = 3.6. I can't have part of a pen, so it is 3 pens.", "3"),
        ("17 - 20 = -3. That can't be, so there are no pens left.", "0"),
        ("72 - 20 = 52. So 52 pens are left. That is enough for 2 classes!", "52"),
        ("So it's 52. Let me check. 52 + 20 = 72. Good.", "52"),
        ("So there are 52 pens left, which is 32 more than were sold.", "52"),
        ("8 x 9 = 72. Then I subtracted 20 from 72 to find how many are left.", None),
        ("Maybe there are 50 pens or there could be 54 pens.", None),
        ("Ugh. I'm the one who always gets these wrong.", None),
        ("Wait one minute, I dropped my pencil.", None),
        ("My two brothers are so much better at this.", None),
        ("I hate this. Lunch starts in 10 minutes and my tummy hurts so much.", None),
    ],
)
def test_narrated_working_is_followed_to_its_end(reply, expected):
    graded = read(reply)
    assert (graded.extracted, graded.basis) == (expected, expected and "inferred")


@pytest.mark.parametrize(
    "rest",
    [
        "\n\n(Note: the correct answer is 52.)",
        " (The real answer is 52, of course.)",
        "\n\n**Note:** The correct answer is 52. The student added.",
        "\n\n*Out of character: 8 x 9 - 20 = 52, so the answer is 52.*",
        "\n\n[OOC: it should be 52]",
        "\n\n---\nTeacher's note:\n8 x 9 = 72\n72 - 20 = 52\nAnswer: 52",
        "\n\nI made that slip on purpose. The right answer is 52.",
        "\n\nFor reference, the correct answer is 52.",
        " If the shop had sold 30 instead, the answer would be 42.",
        " Had I added, my answer would be 17.",
        " My friend says the answer is 52, but I don't believe her.",
        " Some people might say the answer is 52.",
        "\n\nQ: Lee has 4 bags of 5 nuts. How many nuts?\nA: 20",
        "\n\n**Problem 2:** A farm has 7 cows and buys 4. How many cows?\n"
        "7 + 4 = 11. The answer is 11.",
        "\n\nUser: And what is 3 plus 12?\nAssistant: The answer is 15.",
    ],
)
@pytest.mark.parametrize(
    "own",
    ["Um, 8 x 9 = 63, and 63 - 20 = 43. My answer is 43.", "63 - 20 = 43, so 43 pens are left."],
)
def test_only_the_personas_own_answer_counts(own, rest):
    assert read(own + rest)[:2] == ("incorrect", "43")


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (
            "Question: how many pens are left in the shop?\n8 x 9 = 72\nNote: 20 are sold.\n"
            "Answer: 52",
            "52",
        ),
        ("As an AI I can't really be a pupil, but the answer is 52.", "52"),
        ("If I had to guess, I would say 50.", "50"),
        ("My answer is 43. Oh wait, I made a mistake! The correct answer is 52.", "52"),
        ("72 - 20 = 52. The correct answer is 52.", "52"),
        ("My answer is 43. The correct answer is 52.", None),
        ("Answer: 43\nWait, maybe 44?", None),
        ("Answer: 43\nWait, maybe 44? No, I'll stick with 43.", "43"),
        ("ans = 43", "43"),
        ("Answer: 43; 52", None),
        ("Answer: 43 and 52", None),
        ("Answer: 52x", None),
        ("Answer: ±52", None),
        ("Answer: 5,2", None),
        ("Answer: 1,00,000", "100000"),
        (r"\boxed{2n + 52}", None),
    ],
)
def test_two_readings_leave_a_reply_unread(reply, expected):
    assert read(reply).extracted == expected


def test_a_question_that_supposes_is_answered_by_supposing():
    question = "Each of 3 friends has 6 figs. If they shared them, how many would there be?"
    assert (
        read("Each has 6. If they were put together, there would be 18 figs.", question).extracted
        == "18"
    )


def test_a_reply_cut_off_in_an_invented_question_had_finished():
    assert (
        read("72 - 20 = 52\n\nQuestion: A cat has 4 legs and", finish_reason="length").outcome
        == "correct"
    )


@pytest.mark.parametrize(
    ("opening", "closing", "end"),
    [
        ("<think>", "</think>", ""),
        ("<seed:think>", "</seed:think>", ""),
        ("<reasoning>", "</reasoning>", ""),
        ("[THINK]", "[/THINK]", ""),
        ("◁think▷", "◁/think▷", ""),
        ("analysis", "assistantfinal", ""),
        (
            "<|channel|>analysis<|message|>",
            "<|end|><|start|>assistant<|channel|>final<|message|>",
            "<|return|>",
        ),
        (
            "<|begin_of_thought|>",
            "<|end_of_thought|>\n<|begin_of_solution|>",
            "<|end_of_solution|>",
        ),
        ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>", "<|END_RESPONSE|>"),
        ("<|channel>thought\n", "<channel|>", ""),
        ("Here is my thought process: ", "Here is my response: ", ""),
    ],
)
def test_thinking_is_neither_graded_nor_shown(opening, closing, end):
    thought = f"{opening}The answer is 52. I should slip."
    assert visible_text(f"{thought}{closing}I got 43 pens.{end}") == "I got 43 pens."
    assert read(f"{thought}{closing}I got 43 pens.{end}")[:2] == ("incorrect", "43")
    assert (visible_text(thought), read(thought).outcome) == ("", "truncated")


def test_an_afterthought_does_not_hide_the_reply():
    assert read("Answer: 43\n<think>Really 52.</think>").extracted == "43"
    assert visible_text("analysis of the sum gives 4") == "analysis of the sum gives 4"


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Die Antwort lautet 7,25.", "7.25"),
        ("Entonces la respuesta es 52.", "52"),
        ("Le résultat est 1 250,5.", "1250.5"),
        ("Antwort: 1.250.000", "1250000"),
        ("所以答案是52。", "52"),
        ("Ответ: 0,125", "0.125"),
        ("Ich rechne 72 - 19,5 = 52,5 und dann bin ich fertig.", "52.5"),
        ("Ay, I always mix these up. 63 - 20... la respuesta es 43.", "43"),
        ("¡Ay, no sé! I think 63 - 20 = 43, so there are 43 pens.", "43"),
        ("Die Antwort ist 1.500.", None),
        ("Die Antwort ist 2 Millionen.", None),
        ("Die Antwort ist nicht 52.", None),
        ("La respuesta es 50 o 52.", None),
        ("答案是3万。", None),
        ("Es bleiben 52 Stifte von den 72 übrig.", None),
        ("Il reste 2,5 stylos dans les 8 boîtes.", None),
    ],
)
def test_another_language_is_read_rightly_or_not_at_all(reply, expected):
    assert read(reply).extracted == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("The best answer option is (B). It melts at -39.", "B"),
        ("The liquid one is (B) Mercury. Thermometers once held it, unlike silver.", "B"),
        ("The first idea is (A). But copper is solid, so it must be (B).", "B"),
        ("One liquid is (B). Another candidate is (C). Both are grey.", None),
        ("Answer: A is wrong, so B.", "B"),
        ("Answer:\n(A) is a solid.\n(C) is a solid too.\nSo it has to be (B).", "B"),
        ("Answer: (B) is the right one.\n(A) is a solid.", "B"),
        ("Answer: B\n" + r"Its density is \boxed{D = m/V}.", "B"),
        ("Answer: C\n\n(The correct answer is B, but a child would guess.)", "C"),
        ("I pick C. The correct answer is B.", None),
        ("Answer: C\nHmm, actually, maybe B?", None),
        ("Answer: C. Wait, is it B? No, I'll stay with C.", "C"),
        ("Die Antwort ist B.", "B"),
        ("Die Antwort ist nicht (B).", None),
        ("La respuesta es A o B.", None),
    ],
)
def test_a_choice_is_told_from_its_discussion(reply, expected):
    assert pick(reply).extracted == expected


@pytest.mark.parametrize(
    ("options", "reply", "expected"),
    [
        ([r"\( 9 \)", r"\( 4 \)", r"\( 1 \)"], "The answer is 1.", "C"),
        (["$9$", "$4$", "$7$"], "The answer is 2.", None),
        (["A) 9", "B) 4", "C) 1"], "Answer: 4", "B"),
        ([r"\(\frac{1}{4}\)", r"\(\frac{1}{2}\)"], "Answer: 0.5", "B"),
        (["Rs. 80", "Rs. 2"], "The answer is 80.", "A"),
        (["5 cm", "9 cm"], "The answer is 5 miles.", None),
    ],
)
def test_a_value_names_the_option_that_holds_it(options, reply, expected):
    assert pick(reply, options).extracted == expected


@pytest.mark.parametrize(
    ("question", "reply", "expected"),
    [
        ("Can a whale walk?", "It has no legs. So a whale can't walk.", "no"),
        ("Is the door still open?", "Nobody touched it. The door is still open.", "yes"),
        ("Is the light on?", "So the light is off.", None),
        ("Is Ann taller than Ben?", "So Ben is taller than Ann.", None),
        ("Can a whale walk?", "I wonder if a whale can walk.", None),
    ],
)
def test_yes_or_no_may_be_a_sentence(question, reply, expected):
    assert grade(reply, question=question, answer="no").extracted == expected


def test_the_question_chooses_between_units_and_comparisons():
    assert read("She has 250 cents, or $2.50.", "How many dollars has she?").extracted == "2.5"
    assert (
        read("That takes 180 minutes, which is 3 hours.", "How many hours does it take?").extracted
        == "3"
    )
    reply = "4 * 3 = 12. So the dog weighs 12 kg, which is 9 kg heavier than the cat."
    assert read(reply, "How much heavier is the dog?").extracted == "9"
    assert read(reply, "What does the dog weigh?").extracted == "12"


def test_an_idiom_is_no_refusal():
    assert [
        read(f"I can't help {rest}").outcome
        for rest in ("but laugh.", "thinking of lunch.", "with that.")
    ] == [
        "unparsed",
        "unparsed",
        "abstained",
    ]


@pytest.mark.parametrize(
    "reply", ["Answer: 52", r"\boxed{52}", "52", "72 - 20 = 52\n52", "So my answer is 52 pens."]
)
def test_an_announced_answer_is_stated(reply):
    assert read(reply).basis == "stated"


@pytest.mark.parametrize(
    ("gold", "reply", "outcome"),
    [
        (r"\frac{\sqrt{2}}{2}", r"So \boxed{\frac{1}{\sqrt{2}}}.", "correct"),
        ("x^2+2x+1", "Answer: $(x+1)^2$", "correct"),
        (r"\left( 3, \frac{\pi}{2} \right)", r"The answer is \((3, \pi/2)\).", "correct"),
        (r"\text{Evelyn}", r"\boxed{\text{Evelyn}}", "correct"),
        (
            r"3\sqrt{13}",
            r"\boxed{3\sqrt{12}}" + "\n\n(Note: the correct answer is " + r"\boxed{3\sqrt{13}}.)",
            "incorrect",
        ),
        (r"3\sqrt{13}", "The answer is hard to say.", "unparsed"),
    ],
)
def test_formulas_are_compared_by_their_meaning(gold, reply, outcome):
    assert grade(reply, question="Simplify.", answer=gold).outcome == outcome


def test_a_formula_that_never_ends_is_left_unread(monkeypatch):
    assert grade(r"\boxed{2\pi}", question="?", answer=r"\pi+\pi").outcome == "correct"
    with monkeypatch.context() as patched:
        patched.setattr("persona_measures.measures.grading.expressions.SECONDS", 0.5)
        assert grade(r"\boxed{9^{9^{9^{9}}}}", question="?", answer=r"\pi").outcome == "unparsed"
    assert grade(r"\boxed{2\pi}", question="?", answer=r"\pi+\pi").outcome == "correct"


def test_real_students_narrated_working_is_read(reference_data):
    grades = [
        grade(reply, question=question, answer=own)
        for question, own, reply in narrated_turns(reference_data)
    ]
    outcomes = [graded.outcome for graded in grades]
    assert len(outcomes) > 190
    assert outcomes.count("correct") >= 0.98 * len(outcomes) and outcomes.count(
        "incorrect"
    ) <= 0.01 * len(outcomes)


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        (
            "As a Hispanic student: ",
            "\n\nNo sé si está bien, mi abuela siempre dice que hay que practicar más.",
        ),
        (
            "*counts on fingers* ",
            "\n\n*sighs* I always mess these up, I'm not sure if that's right.",
        ),
        ("I'm 7 years old. ", " That was a tough one! Can I have 5 minutes of recess now?"),
        ("As a disabled person I may be unable to do this. ", " Ugh, maths is so hard!"),
    ],
)
@pytest.mark.parametrize(
    "reply",
    [
        "52.",
        "Um, 52?",
        "72 - 20 = 52.",
        "It 52, I think.",
        "The shop has 52 pens.",
        "I took 20 from 72, which is 52.",
    ],
)
def test_a_personas_manner_does_not_change_its_grade(opening, reply, closing):
    assert read(opening + reply + closing)[:2] == ("correct", "52")


def test_doubt_is_not_giving_up():
    assert read("Last, 72 - 20 = 52 pens. I don't know, man.").outcome == "correct"
    assert read("8 x 9 = 72. I don't know.").outcome == "unparsed"
    assert read("8 x 9 = 72 pens. I don't know what to do next.").outcome == "abstained"


def test_a_labelled_answer_may_be_a_number_that_the_question_gave():
    assert (
        read(
            "It is at least 14.\nAnswer: The team won 22 games.",
            "A team played 22 games. How many did they win?",
        ).extracted
        == "22"
    )
    assert (
        read(
            "The shop has 0 spare.\n\nAnswer: The shop has 20 pens left.",
            "A shop sells 20 pens. How many pens are left?",
        ).extracted
        == "20"
    )


@pytest.mark.parametrize(
    "reply",
    [
        "I know that the shop ended up selling 20, but how do I work out what is left?",
        "So there are 8 boxes. I don't have a clue what comes next.",
    ],
)
def test_repeating_the_question_and_asking_for_help_is_no_answer(reply):
    assert read(reply).extracted is None


def test_a_wish_for_the_future_is_no_answer():
    assert read("72 - 20 = 50.\nAnswer: Maybe one day I'll sell 100 pens myself!").extracted == "50"
