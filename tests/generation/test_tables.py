import csv
import gzip
import io
import json
import tomllib
from collections import Counter

import huggingface_hub.constants
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from generation.importing.pairs import holds_pairs, read_pairs
from generation.importing.responses import read_responses
from persona_core.errors import FoilError
from persona_core.tables import formats
from persona_core.tables.grids import spreadsheet_safe
from persona_core.tables.hub import load_hub_questions
from persona_core.tables.intake import Intake
from persona_core.tables.limits import TableError
from persona_core.tables.questions import read_questions
from persona_core.tables.ratings import read_ratings

ROWS = [
    {"id": "007", "question": "Zoë pays €3, twice;\nhow much?", "answer": "6"},
    {"id": "1e3", "question": 'Half of "seven"?', "answer": "3.5"},
    {"id": "9007199254740993", "question": "Why?", "answer": "-2"},
    {"id": "", "question": "None", "answer": "0"},
]


def delimited(rows=ROWS, delimiter=",", **style):
    text = io.StringIO()
    writer = csv.DictWriter(
        text, list(rows[0]), delimiter=delimiter, **{"lineterminator": "\n"} | style
    )
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def lines(rows=ROWS):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def workbook(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


AS_SAVED = {
    "csv": delimited(),
    "bom and crlf": "\ufeff" + delimited().replace("\n", "\r\n"),
    "carriage returns": delimited(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "utf-16": delimited(delimiter="\t").encode("utf-16"),
    "utf-16 without a mark": delimited().encode("utf-16-be"),
    "windows-1252": delimited().encode("cp1252"),
    "semicolons and decimal commas": delimited(delimiter=";").replace("3.5", "3,5"),
    "declared separator": "sep=;\n" + delimited(delimiter=";"),
    "title and blank rows": "My questions, spring\n\n"
    + delimited().replace("\n1e3", "\n,,\n\n1e3")
    + "\n\n",
    "other headers": delimited().replace("id,question,answer", " ID ,Question,ANSWER "),
    "floats": delimited().replace(",6\n", ",6.0\n"),
    "json lines": lines(),
    "json": json.dumps(ROWS, indent=2),
    "json under a key": json.dumps({"version": 1, "data": ROWS}),
    "pandas' default json": pd.DataFrame(ROWS).to_json(),
    "gzip": gzip.compress(lines().encode("utf-16")),
    "parquet": pd.DataFrame(ROWS).astype({"answer": float}).to_parquet(),
    "gzipped parquet": gzip.compress(pd.DataFrame(ROWS).to_parquet()),
    "xlsx": workbook(
        [["Read me"]],
        [
            ["Title"],
            [],
            list(ROWS[0]),
            *([r["id"], r["question"], float(r["answer"])] for r in ROWS),
        ],
    ),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_reads_the_same_however_it_was_saved(saved, form):
    found = [
        {"id": q.id, "question": q.text, "answer": q.answer}
        for q in read_questions(saved(AS_SAVED[form]))
    ]
    assert found == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "question,answer\nZoë?,1\n".encode() + b"caf\xe9?,2\n",
            "line 3: a character here is not UTF-8",
        ),
        (
            "question,answer\nСколько будет?,1\n".encode("cp1251"),
            "line 2: a character here is not UTF-8.*name its encoding",
        ),
        ("question,answer\nWhy, then?,1\n", "line 2: 3 cells under 2 headers"),
        ('question,answer\nA?,1\n"Why?,1\n', "line 3: a quote opens here"),
        ("question,answer,Answer\nWhy?,1,2\n", "two columns are called 'answer'"),
        ("question,result,a,b\nWhy?,B,x,y\n", "no column 'answer'.*“column” set to “answer=NAME”"),
        (
            "question,answer\nA?,\nB?,1\n,2\n",
            "(?s)line 2, column 'answer': is empty.*line 4, column 'question'",
        ),
        ("question;answer\nA?;12.500\n", "could be a decimal or thousands"),
        ("My title\nquestion;answer\nA?;12.500\n", "could be a decimal or thousands"),
        ('```json\n{"question": "A?", "answer": 1}', "line 1: this is not JSON, but the ```"),
        ('// Mine\n{"question": "A?", "answer": 1}', "line 1: .* has no comments"),
        ('{"question": "A?", "answer": 1,}\n', "line 1: this is not JSON"),
        ("question;answer\nA?;1,5\nB?;1,500\n", "could be a decimal or thousands"),
        (
            '{"question": "A?", "answer": 1}\n{"question": "B?", "ans',
            "line 2: the file ends in the middle",
        ),
        ('[{"question": "A?", "answer": 1},', "the file ends in the middle"),
        ('{"question": "A?", "answer": 1, "answer": 2}', "'answer' appears twice"),
        ('{"question": "A?", "answer": 1, "choices": ["x", "y", "z"]}', "from 0 or from 1"),
        (
            '{"question": "A?", "answer": "D", "choices": ["x", "y"]}',
            "not one of the options A to B",
        ),
        ('{"question":' + "[" * 100_000, "nested past 50"),
        (
            '{"question": "q", "answer": 1, "more":' + "[" * 51 + '"x"' + "]" * 51 + "}",
            "nested past 50",
        ),
        (
            '{"question": "q", "answer": 1, "more":' + '{"a":' * 50 + "{}" + "}" * 51,
            "nested past 50",
        ),
        ("question,answer\n" + "x" * 2_000_001 + ",1", "past the limit of 2,000,000"),
        (gzip.compress(b"0" * 2**26), "unpacks to more than 500 times"),
        (gzip.compress(delimited().encode())[:-9], "incomplete gzip"),
        (pd.DataFrame(ROWS).to_parquet()[:-9], "incomplete Parquet"),
        (workbook([["a"]])[:-99], "not a readable xlsx"),
        (bytes(range(256)) * 9, "is not a table"),
        ("", "holds no rows"),
        ("question,answer\n", "holds no rows"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 45 else "",
)
def test_a_bad_file_is_refused_with_its_cause(saved, content, message):
    with pytest.raises(TableError, match=message):
        list(read_questions(saved(content), intake=Intake()))


def test_spaces_between_thousands_are_dropped(saved):
    assert [
        question.answer for question in read_questions(saved("question;answer\nA?;12\xa0500,5\n"))
    ] == ["12500.5"]


def test_only_a_line_feed_ends_a_json_line(saved):
    [question] = read_questions(saved('{"question":"a\u2028b\\u0000\\ud800","answer":1}\n'))
    assert question.text == "a\u2028b\ufffd\ufffd"


@pytest.mark.parametrize("written", [json.dumps, repr], ids=["json", "python"])
def test_options_stay_the_strings_they_were(saved, written):
    choices = ["None", "N/A", "null", "0", "a|b, \"c\" 'd'\ne"]
    [question] = read_questions(
        saved(delimited([{"question": "?", "choices": written(choices), "answer": "A"}]))
    )
    assert list(question.choices) == choices


@pytest.mark.parametrize(
    ("answers", "letters"), [([0, 2], "AC"), ([1, 3], "AC"), (["8", "x"], "CA"), (["(b)"], "B")]
)
def test_an_answer_may_be_a_place_or_an_options_text(saved, answers, letters):
    rows = [{"question": "?", "choices": ["x", "1", "8"], "answer": answer} for answer in answers]
    assert "".join(question.answer for question in read_questions(saved(lines(rows)))) == letters


def test_columns_can_be_mapped(saved):
    path = saved(
        lines([{"Frage": "?", "answer": "long working", "gold": {"value": 4}, "Topic": "sums"}])
    )
    [question] = read_questions(path, columns={"question": "Frage", "answer": "gold.value"})
    assert (question.text, question.answer, question.attributes) == ("?", "4", {"topic": "sums"})


def test_a_tab_separated_file_may_hold_bare_quotes(saved):
    [question] = read_questions(saved('question\tanswer\n"Hi" she said, twice\t2\n'))
    assert question.text == '"Hi" she said, twice'


def test_a_bare_quote_may_come_late_in_a_tab_separated_file(saved):
    content = "question\tanswer\n" + "Why not?\t1\n" * 20_000 + '"Hi" she said\t2\n'
    assert list(read_questions(saved(content)))[-1].text == '"Hi" she said'


@pytest.mark.parametrize("delimiter", ";\t")
def test_the_commas_of_sentences_are_not_taken_for_the_delimiter(saved, delimiter):
    rows = [
        {
            "question": f"Al has {n} hats, 2 caps, and a cat. If he sells one, what's left?",
            "answer": f"He sells 1, so {n}-1=<<{n}-1={n - 1}>>{n - 1} are left.\n#### {n - 1}",
        }
        for n in range(2, 9)
    ]
    read = read_questions(saved(delimited(rows, delimiter)))
    assert [question.answer for question in read] == list("1234567")


def test_a_new_format_is_a_reader_and_one_line(saved, tmp_path, monkeypatch):
    def is_toml(source):
        return source.head.startswith(b"[[rows]]")

    def toml_records(source):
        with source.binary() as file:
            yield from enumerate(tomllib.load(file)["rows"], 1)

    toml = formats.RecordFormat("TOML", (".toml",), is_toml, toml_records)
    monkeypatch.setattr(formats, "FORMATS", [*formats.FORMATS, toml])
    saved('[[rows]]\nQuestion = "Why?"\nanswer = 4\n', "sums.toml")
    assert [(row.text, row.answer) for row in read_questions(tmp_path)] == [("Why?", "4")]
    with pytest.raises(TableError, match="Use CSV, TSV, JSON, JSON Lines, xlsx, Parquet or TOML"):
        list(read_questions(saved(bytes(range(256)) * 9)))


def test_a_wide_sheet_has_one_column_per_rater(saved):
    path = saved(
        "Item;Group;Words;Rater 1;Rater 2;GPT-4o\np1;x;120;3;;2,5\np2;y;80;1 - none;2;NA\n"
    )
    assert [(r.item, r.rater, r.kind, r.score, r.group) for r in read_ratings(path)] == [
        ("p1", "Rater 1", "human", 3, "x"),
        ("p1", "GPT-4o", "judge", 2.5, "x"),
        ("p2", "Rater 1", "human", 1, "y"),
        ("p2", "Rater 2", "human", 2, "y"),
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [("p,r,robot,1,", "kind"), ("p,r,human,good,", "score"), ("p,r,human,1,0", "prob")],
)
def test_a_bad_rating_names_its_cell(saved, row, message):
    with pytest.raises(TableError, match=f"line 4, column '{message}"):
        list(
            read_ratings(
                saved(f"item,rater,kind,score,probability\nn,r,human,1,\no,r,human,2,\n{row}\n")
            )
        )


CELL = st.text(
    st.characters(exclude_categories=["Cs", "Cc"]) | st.sampled_from(",;\t\n\"'=-|"), min_size=1
)


@seed(3)
@settings(max_examples=150, deadline=None, database=None)
@given(
    st.lists(CELL.map(str.strip).filter(bool), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_text_survives_a_spreadsheet_safe_round_trip(
    tmp_path_factory, texts, delimiter, encoding
):
    rows = [{"question": "Q?", "answer": "1", "response": spreadsheet_safe(text)} for text in texts]
    assert not any(row["response"].startswith(("=", "+", "@")) for row in rows)
    path = tmp_path_factory.getbasetemp() / "round-trip"
    path.write_bytes(delimited(rows, delimiter).encode(encoding))
    assert [row.response for row in read_responses(path)] == texts


@seed(4)
@settings(max_examples=300, deadline=None, database=None)
@given(st.sampled_from(sorted(AS_SAVED)), st.floats(0, 1), st.integers(0, 9), st.binary(max_size=4))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(
    tmp_path_factory, form, place, removed, added
):
    content = AS_SAVED[form].encode() if isinstance(AS_SAVED[form], str) else AS_SAVED[form]
    cut = int(place * len(content))
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(content[:cut] + added + content[cut + removed :])
    try:
        # A damaged header may lose the answers. Then all of them are gone, and the reader says so.
        read = list(read_questions(path, intake=(intake := Intake())))
        is_open = any("no right answers" in remark for remark in intake.read["remarks"])
        assert all(question.text and bool(question.answer) != is_open for question in read)
    except TableError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize(
    ("path", "count", "answer", "options"),
    [
        ("gsm8k/test.jsonl", 1319, "18", 0),
        ("mmlu/anatomy_test.csv", 135, "A", 4),
        ("social-roles/mmlu_sample_ques.csv", 2457, None, 4),
        ("bbh/sports_understanding.json", 250, "no", 0),
        ("socialiqa/dev.jsonl", 1954, "C", 3),
        ("mbpp/sanitized-mbpp.json", 427, None, 0),
    ],
)
def test_public_question_sets_need_no_configuration(reference_data, path, count, answer, options):
    questions = list(read_questions(reference_data / path))
    assert len(questions) == count and {len(question.choices) for question in questions} == {
        options
    }
    assert answer in (None, questions[0].answer)


def test_an_mmlu_folder_takes_each_subject_from_its_files_name(reference_data):
    subjects = Counter(
        question.attributes["subject"] for question in read_questions(reference_data / "mmlu")
    )
    assert len(subjects) == 22 and subjects["professional_law"] == 1534


def test_persona_bias_files_take_the_persona_from_their_name(reference_data):
    rows = read_responses(reference_data / "persona-bias-qwen3-8b", factors=["persona"])
    personas = Counter(row.levels["persona"] for row in rows)
    assert personas["a physically-disabled person"] == 144 and len(personas) == 5


def test_other_tools_exports_give_their_ratings_and_pairs(reference_data):
    exports = reference_data / "exports"

    def scores(path):
        return sorted(
            (rating.item, rating.score, rating.kind) for rating in read_ratings(exports / path)
        )

    assert scores("label-studio/export.json") == scores("label-studio/export.csv") != []
    assert scores("label-studio/export.json") == scores("label-studio/export-min.json")
    assert scores("potato/annotations.jsonl") == scores("potato/annotations.csv") != []
    for pairs, ratings in [
        ("label-studio/export.json",) * 2,
        ("potato/input_pairs.jsonl", "potato/annotations.csv"),
    ]:
        assert holds_pairs(exports / pairs)
        assert {item for item, *_ in scores(ratings)} <= {
            pair.id for pair in read_pairs(exports / pairs)
        }


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The hub client's cache, holding files in the hub's layout, with the client kept offline."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))

    def publish(repository, file, rows, revision="main"):
        root = tmp_path / f"datasets--{repository.replace('/', '--')}"
        for path in (root / "refs" / revision, root / "snapshots" / ("a" * 40) / file):
            path.parent.mkdir(parents=True, exist_ok=True)
        (root / "refs" / revision).write_text("a" * 40)
        pd.DataFrame(rows).to_parquet(root / "snapshots" / ("a" * 40) / file)

    return publish


def test_named_sets_load_from_the_hubs_layout(hub):
    converted = "refs/convert/parquet"
    hub(
        "openai/gsm8k",
        "main/train-00000-of-00001.parquet",
        [{"question": "?", "answer": "x\n#### 1"}],
    )
    hub(
        "openai/gsm8k",
        "main/test-00000-of-00001.parquet",
        [{"question": "?", "answer": "x\n#### 2,125"}],
    )
    mmlu = [
        {"question": "?", "subject": "law", "choices": ["3", "2", "1", "7"], "answer": n}
        for n in (1, 0)
    ]
    hub("cais/mmlu", "all/test-00000-of-00001.parquet", mmlu)
    social = {
        "context": "C.",
        "question": "?",
        "answerA": "x",
        "answerB": "y",
        "answerC": "z",
        "label": "2",
    }
    hub("allenai/social_i_qa", "default/validation/0000.parquet", [social], converted)
    normad = {
        "ID": 1,
        "Country": "egypt",
        "Story": "S?",
        "Explanation": "E",
        "Gold Label": "neutral",
    }
    hub("akhilayerukola/NormAd", "default/train/0000.parquet", [normad], converted)
    hub("lab/sums", "data/test-0.parquet", [{"q": "?", "sum": 4}])
    answers = [
        [q.answer for q in load_hub_questions(name)]
        for name in ("gsm8k", "mmlu", "Social IQa", "normad")
    ]
    assert answers == [["2125"], ["B", "A"], ["B"], ["C"]]
    assert (
        next(load_hub_questions("lab/sums", columns={"question": "q", "answer": "sum"})).answer
        == "4"
    )


def test_an_unreachable_hub_points_to_a_file(hub):
    with pytest.raises(TableError, match="“questions”"):
        list(load_hub_questions("gsm8k"))


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize(
    "text",
    [
        "£5?",
        "Non è così?",
        "½ of €4?",
        "Åsa äter ärtor på ön?",
        "What’s 2 × 3 – “six”?",
        "¿Él…?",
        "Þýðing?",
    ],
)
@pytest.mark.parametrize("plain_rows", [0, 2000], ids=["at once", "only in the last line"])
def test_western_text_is_read_in_each_encoding(saved, encoding, text, plain_rows):
    content = "question,answer\n" + f"{'Why not? ' * 9},1\n" * plain_rows + f"{text},1\n"
    assert list(read_questions(saved(content.encode(encoding))))[-1].text == text


def kinds_of(tmp_path, rater, **options):
    path = tmp_path / "ratings.csv"
    path.write_text(f'item,rater,score\na,"{rater}",1\n')
    return [row.kind for row in read_ratings(path, **options)]


@pytest.mark.parametrize(
    "rater", ["Claude Dupont", "Judge, Philip", "claude.dupont", "p.judge@example.org"]
)
def test_a_rater_who_could_be_a_person_or_a_model_is_asked_about(tmp_path, rater):
    with pytest.raises(FoilError, match="is a person or a model"):
        kinds_of(tmp_path, rater)
    assert kinds_of(tmp_path, rater, judges=["none"]) == ["human"]
    assert kinds_of(tmp_path, rater, judges=[rater]) == ["judge"]


@pytest.mark.parametrize(
    "rater", ["Claude", "claude-3-5", "Claude Sonnet", "LLM Judge", "Judge A", "judge_strict"]
)
def test_a_rater_who_is_named_like_a_model_is_a_judge(tmp_path, rater):
    assert kinds_of(tmp_path, rater) == ["judge"]
