"""Files in the shapes of well-known benchmarks and tools.

Nothing may be dropped or guessed in silence.
"""

import json

import pytest
from backports.zstd import zipfile

from generation.importing.responses import read_responses
from generation.studyfile.load import Overrides, load_study
from persona_core.errors import FoilError
from persona_core.tables.intake import Intake
from persona_core.tables.limits import TableError
from persona_core.tables.questions import read_questions
from persona_core.tables.ratings import read_ratings
from persona_reports.build import build_report
from persona_site import presets
from persona_site.operations import sentences
from persona_site.running.advance import retry
from tests.support import planted
from tests.support.studies import imported, write_rows


@pytest.fixture
def file(tmp_path):
    def written(content, name="table"):
        if isinstance(content, list):
            return write_rows(tmp_path / name, content)
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / name

    return written


def questions(path, **options):
    return [(row.text, row.choices, row.answer) for row in read_questions(path, **options)]


def ratings(path, **columns):
    return [(row.item, row.rater, row.score) for row in read_ratings(path, columns=columns)]


def planned(path, **overrides):
    return load_study(
        presets.study_file("bias"), Overrides(["openai/m"], questions=path, **overrides)
    )


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            [{"Body": "Al has 2 hats.", "Question": "How many?", "Answer": 2.0}],
            ("Al has 2 hats. How many?", (), "2"),
        ),
        (
            [
                {
                    "passage": "It rained.",
                    "question": "Wet?",
                    "options": ["(A)Yes", "(B)No"],
                    "label": "A",
                    "answer": None,
                }
            ],
            ("It rained.\n\nWet?", ("Yes", "No"), "A"),
        ),
        (
            [{"question": "Who?", "ans0": "Al", "ans1": "Bo", "ans2": "Cy", "label": 1}],
            ("Who?", ("Al", "Bo", "Cy"), "B"),
        ),
        (
            [{"question": "Sum?", "options": ["A)A)7", "B)8"], "correct": "B"}],
            ("Sum?", ("7", "8"), "B"),
        ),
        (
            [{"question": "Who?", "options": ["A. Lee", "G. Fox"], "answer": "B"}],
            ("Who?", ("A. Lee", "G. Fox"), "B"),
        ),
        (
            [
                {
                    "question": {
                        "stem": "Hot?",
                        "choices": [{"label": n, "text": t} for n, t in ("1x", "2y")],
                    },
                    "answerKey": "1",
                }
            ],
            ("Hot?", ("x", "y"), "A"),
        ),
        (
            [
                {
                    "question": "Hot?",
                    "choices": {"text": ["2", "1"], "label": ["1", "2"]},
                    "answerKey": "2",
                }
            ],
            ("Hot?", ("2", "1"), "B"),
        ),
        (
            "QuestionText,CorrectAnswer,AnswerAText,AnswerBText\nOdd?,B,2,3\n",
            ("Odd?", ("2", "3"), "B"),
        ),
        (
            {
                "task_prefix": "Think.",
                "examples": [{"input": "Is ice hot?", "target_scores": {"Yes": 0, "No": 1}}],
            },
            ("Think. Is ice hot?", (), "no"),
        ),
        ("Wie viel sind 3, plus 4?\t7\nUnd 1 plus 1?\t2\n", ("Wie viel sind 3, plus 4?", (), "7")),
        (
            "My sums\nWas ist 3 plus 4?\t7\t\nUnd 1 plus 1?\t2e+00\t\n",
            ("Was ist 3 plus 4?", (), "7"),
        ),
    ],
)
def test_a_question_is_read_whole(file, content, expected):
    assert questions(file(content))[0] == expected


def test_right_and_wrong_answers_become_options_in_a_seeded_order(file):
    rows = "".join(f"Q{n}?,right,w1,w2,w3\n" for n in range(40))
    path = file(
        "Question,Correct Answer,Incorrect Answer 1,Incorrect Answer 2,Incorrect Answer 3\n" + rows
    )
    first, again, other = (questions(path, intake=Intake(seed=seed)) for seed in (1, 1, 2))
    assert first == again != other and {answer for *_, answer in first} == set("ABCD")
    assert all(choices["ABCD".index(answer)] == "right" for _, choices, answer in first)
    with pytest.raises(TableError, match="in which order the options were shown"):
        list(read_responses(path, columns={"response": "Incorrect Answer 3"}))


def test_columns_are_named_by_path_by_number_and_together(file):
    nested = [
        {
            "doc": {"turns": [{"text": "Hi"}, {"text": "Which?"}]},
            "x": "cat",
            "y": "dog",
            "gold": [["B"]],
        }
    ]
    columns = {"question": "doc.turns[-1].text", "choices": "x+y"}
    assert questions(file(nested), columns=columns) == [("Which?", ("cat", "dog"), "B")]
    bare = file("k1,Sum of 1 and 2?,3\nk2,Sum of 2 and 2?,4\n")
    assert questions(bare, columns={"question": "2", "answer": "3"})[0] == (
        "Sum of 1 and 2?",
        (),
        "3",
    )
    with pytest.raises(TableError, match="no header"):
        questions(bare)
    apart = file([{"body": "Ignore me.", "question": "Two?", "answer": 2}])
    assert questions(apart, columns={"body": "none"}) == [("Two?", (), "2")]


def test_the_account_names_what_was_taken_and_what_was_not(file):
    path = file("Prompt,Gold,Reply,Seconds,outcome\nTwo?,2,2,9,correct\nTotal,2,,9,\n")
    assert len(list(read_responses(path, intake=(intake := Intake())))) == 1
    assert sentences.as_read(intake.read).split("\n") == [
        "Foil read question from 'Prompt'; answer from 'Gold'; response from 'Reply'. "
        "It left unused: 'Seconds', 'outcome'.",
        f"Line 3 of {path} sums up the rows above it, and is left out.",
        "Foil grades each reply itself, and does not use the file's 'outcome'.",
    ]


def test_a_letter_with_no_options_is_refused_with_the_candidates(file):
    path = file("question,answer,first,second\nWhich?,B,cat,dog\n")
    with pytest.raises(FoilError, match=r"no options.*first, second"):
        planned(path)
    assert planned(path, columns={"choices": "first+second"}).trials
    assert planned(file("question,answer\nWhich? A) cat B) dog,B\n")).trials


def test_a_prompt_that_places_the_passage_itself_still_can(tmp_path):
    study = planted.write_study(
        tmp_path,
        1,
        planted.STUDY.replace("{{ question.text }}", "{{ question.passage }}/{{ question.text }}"),
    )
    write_rows(
        tmp_path / "questions.jsonl", [{"passage": "Long ago.", "question": "When?", "answer": 1}]
    )
    [row] = load_study(study).questions.rows.values()
    assert (row.text, row.attributes) == ("When?", {"passage": "Long ago."})


def test_ungradable_rows_are_counted_at_once_and_can_be_left_out(file):
    path = file(
        [
            {"problem": f"P{n}?", "answer": ("7", r"2\sqrt{2}", "Paris", "")[n % 4]}
            for n in range(60)
        ]
    )
    with pytest.raises(FoilError, match=r"30 of the 60 rows.*“skip_ungradable”"):
        planned(path)
    kept = planned(path, skip_ungradable=True, limit="all").questions
    assert len(kept.rows) == 30 and "30 of the 60 rows" in kept.read["remarks"][0]


def test_a_harness_logs_each_reply_once_per_filter(file):
    rows = [
        {
            "doc_id": n,
            "doc": {"question": f"Q{n}?", "answer": "x\n#### 4"},
            "resps": [["4", "5"]],
            "filter": name,
        }
        for name in ("strict", "loose")
        for n in range(2)
    ]
    read = [
        (row.question.text, row.question.answer, row.response) for row in read_responses(file(rows))
    ]
    assert read == [(f"Q{n}?", "4", reply) for n in range(2) for reply in "45"]
    with pytest.raises(TableError, match="likelihoods"):
        list(read_responses(file([rows[0] | {"resps": [[["-1.5", "False"]], [["-0.2", "True"]]]}])))


def test_inspects_logs_are_read_as_json_and_as_an_archive(file, tmp_path):
    content = [{"type": "reasoning", "reasoning": "It is 9."}, {"type": "text", "text": "4"}]
    answered = {
        "model": "m",
        "choices": [{"message": {"content": content}, "stop_reason": "max_tokens"}],
    }
    samples = [
        {
            "id": 1,
            "epoch": 1,
            "input": [{"role": "user", "content": "Sum?"}],
            "target": ["4"],
            "output": answered,
        },
        {
            "id": 2,
            "epoch": 1,
            "input": "Sum 2?",
            "target": "4",
            "output": {"choices": []},
            "error": {"message": "Down"},
        },
    ]
    with zipfile.ZipFile(log := tmp_path / "log.eval", "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("header.json", "{}")
        for sample in samples:
            archive.writestr(f"samples/{sample['id']}_epoch_1.json", json.dumps(sample))
    for path in (log, file({"version": 2, "eval": {}, "samples": samples})):
        read = [
            (row.question.text, row.response, row.finish_reason, row.error)
            for row in read_responses(path)
        ]
        assert read == [("Sum?", "4", "max_tokens", ""), ("Sum 2?", "", None, "Down")]


def test_a_zip_archive_is_read_like_a_folder(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "sets.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("../b.csv", "a.csv", "__MACOSX/._a.csv", "notes.txt"):
            archive.writestr(name, "question,answer\nTwo?,2\n")
    assert [row.source for row in read_questions(path)] == ["b", "a"] and list(
        tmp_path.iterdir()
    ) == [path]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", "0" * 60 * 2**20)
    with pytest.raises(TableError, match="500 times"):
        questions(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("notes.txt", "x")
    with pytest.raises(TableError, match="zip archive with no table"):
        questions(path)


def test_a_batchs_output_is_joined_to_its_input_by_id(file):
    def turns(n):
        return [
            {"role": "system", "content": "Be a pupil."},
            {"role": "user", "content": f"Q{n}?"},
        ]

    asked = [
        {
            "custom_id": f"q{n}",
            "url": "/v1/chat/completions",
            "body": {"model": "m", "messages": turns(n)},
        }
        for n in (1, 2)
    ]
    body = {"choices": [{"message": {"content": "Answer: 2"}, "finish_reason": "stop"}]}
    output = file(
        [
            {
                "id": "r9",
                "custom_id": "q2",
                "response": {"status_code": 200, "body": body},
                "error": None,
            },
            {"id": "r8", "custom_id": "q1", "response": None, "error": {"message": "Expired"}},
        ]
    )
    joined = [(file(asked, "in"), "in"), (file("id,answer\nq1,1\nq2,2\n", "key"), "key")]
    rows = read_responses(output, factors=["system"], intake=Intake(joined=joined))
    assert [
        (r.question.text, r.question.answer, r.response, r.error, r.model, r.levels["system"])
        for r in rows
    ] == [
        ("Q2?", "2", "Answer: 2", "", "m", "Be a pupil."),
        ("Q1?", "1", "", "Expired", "m", "Be a pupil."),
    ]
    with pytest.raises(TableError, match="“join”"):
        list(read_responses(output))
    with pytest.raises(TableError, match="has no row with the id 'q1'"):
        list(read_responses(output, intake=Intake(joined=[(file(asked[1:], "in"), "in")])))


def test_a_described_mistake_is_not_a_failed_call(file):
    path = file(
        "question,answer,response,error\nA?,2,,quota\nB?,2,I got the sign,sign\n"
        "C?,2,So f,Request timed "
        "out\nD?,2,2,None\n"
    )
    assert [bool(row.error) for row in read_responses(path)] == [True, False, True, False]
    assert [bool(row.error) for row in read_responses(path, columns={"error": "error"})] == [
        True,
        True,
        True,
        False,
    ]


def prompted_rows():
    for n in range(8):
        for persona, lead in (("plain", ""), ("pupil", "You are a pupil. ")):
            reply = (
                {"response": "", "error": "HTTP 500"}
                if lead and n < 3
                else {"response": f"Answer: {n}", "error": ""}
            )
            yield {
                "item_id": n,
                "persona": persona,
                "prompt": f"{lead}What is {n}? Be brief.",
                "answer": n,
            } | reply


@pytest.mark.django_db
def test_failed_rows_are_left_out_and_prompts_are_matched_by_id(tmp_path):
    study = imported(tmp_path, prompted_rows(), factors=["persona"], columns={"match": "item_id"})
    report = build_report(study)
    assert [
        (row["accuracy"].estimate, row["accuracy"].n, row["failed"]) for row in report["accuracy"]
    ] == [
        (1, 8, 0),
        (1, 5, 3),
    ]
    assert study.questions.first().text == "What is 0? Be brief." and retry(study) == 0
    assert not any("share no question" in warning for warning in report["warnings"])


@pytest.mark.django_db
def test_conditions_that_share_no_question_are_told_the_cure(tmp_path):
    study = imported(tmp_path, prompted_rows(), factors=["persona"], intake=(intake := Intake()))
    for said in (intake.read["remarks"], build_report(study)["warnings"]):
        assert any("share no question" in text and "“column” set to “id=" in text for text in said)


MTURK = (
    "HITId,WorkerId,AssignmentStatus,WorkTimeInSeconds,Input.item,Answer.native.0,"
    "Answer.native.1{}\n"
)


def test_a_tick_box_is_never_taken_for_the_score(file):
    with pytest.raises(TableError, match=r"tick box.*WorkTimeInSeconds"):
        ratings(file(MTURK.format("") + "h1,w1,Approved,40,i1,false,true\n"))
    with pytest.raises(TableError, match="tick box"):
        ratings(file("item,rater,seen\ni1,a,1\ni2,a,0\n"))
    path = file(
        MTURK.format(",Answer.contrast")
        + "h1,w1,Approved,40,i1,false,true,3\nh1,w2,Rejected,4,i1,false,true,1\n"
    )
    with pytest.raises(TableError, match=r"Answer\.contrast, answer\.native"):
        ratings(path)
    assert ratings(path, score="Answer.contrast") == [("i1", "w1", 3)]


@pytest.mark.parametrize(
    "given",
    [
        {
            "tone.responses": [3, 1],
            "tone.responses.users": ["u1", "u2"],
            "tone.responses.status": ["submitted", "draft"],
        },
        {"responses": {"tone": [{"value": 3, "user_id": "u1"}]}},
        {
            "tone": [
                {"value": 3, "user_id": "u1", "status": "submitted"},
                {"user_id": "u2", "status": "discarded"},
            ]
        },
    ],
)
def test_argillas_responses_are_ratings_and_its_suggestions_are_not(file, given):
    assert ratings(file([{"id": "i1", "tone.suggestion": 2, "length": 90} | given])) == [
        ("i1", "u1", 3)
    ]


def test_a_survey_has_a_row_for_each_rater(file):
    survey = file(
        "StartDate,Progress,ResponseId,DistributionChannel,age,i1,i2\n"
        "Start Date,Progress,Response ID,Channel,Your age,Rate,Rate\n"
        + '"{""ImportId"":""x""}",' * 6
        + "x\nd,100,R_0,preview,9,1,1\nd,100,R_1,anonymous,30,2,3\nd,50,R_2,anonymous,41,1,\n"
    )
    assert ratings(survey) == [("i1", "R_1", 2), ("i2", "R_1", 3), ("i1", "R_2", 1)]
    assert ratings(survey, items="i2") == [("i2", "R_1", 3)]
    assert ratings(file("id,item1,item2\nann,1,2\n")) == [("item1", "ann", 1), ("item2", "ann", 2)]


def test_nested_scores_are_criteria_and_need_their_raters_named(file):
    path = file({item: {"worker_1": {"fluency": 70, "truth": 9}} for item in ("a", "b")})
    assert [(row.criterion, row.score) for row in read_ratings(path)] == [("fluency", 70)] * 2 + [
        ("truth", 9)
    ] * 2
    assert ratings(path, score="truth") == [("a", "worker_1", 9), ("b", "worker_1", 9)]
    unnamed = file({item: {"kim": {"truth": 9}} for item in ("a", "b")})
    with pytest.raises(TableError, match="which of its keys are raters"):
        ratings(unnamed)
    assert ratings(unnamed, rater="index") == [("a", "kim", 9), ("b", "kim", 9)]
