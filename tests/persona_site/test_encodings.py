"""An encoding can be named wherever a table is read, and Foil shows how it read a file."""

import html
import io

import pytest

import foil
from generation.importing.responses import read_responses
from generation.studyfile.level_files import read_levels
from generation.studyfile.load import load_study
from generation.studyfile.spec import QuestionSource
from persona_core.errors import FoilError
from persona_core.tables.intake import Intake
from persona_core.tables.questions import read_questions
from persona_site.models import AllowedModel
from tests.support.campaigns import words
from tests.support.commands import command
from tests.support.planted import NO_JUDGE, write_study
from tests.support.studies import signed_in_as, with_token

in_a_database = pytest.mark.django_db(transaction=True)

RUSSIAN = "Сколько будет?"
REPLIES = f"id,question,answer,response\n1,{RUSSIAN},2,2\n".encode("cp1251")
PAIRS = f"id,question,response_a,response_b\np1,{RUSSIAN},a,b\n".encode("cp1251")
RATINGS = "item,rater,score\np1,Наталья,2\n".encode("cp1251")
SHOWN = "is read as Windows-1251, as in 'Сколько'"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


def upload(content):
    file = io.BytesIO(content)
    file.name = "table.csv"
    return file


@pytest.mark.parametrize(
    ("text", "saved_as", "named", "shown"),
    [
        ("Is it £5?", "cp1252", None, "Windows-1252, as in '£5?'"),
        ("Is it Zoë?", "utf-16", None, "UTF-16, as in 'Zoë?'"),
        ("Is it Łódź?", "cp1250", "Windows-1250", "Windows-1250, as in 'Łódź?'"),
        ("答えは何ですか", "cp932", "shift-jis", "SHIFT_JIS, as in '答えは何ですか'"),
        ("Is it Zoë?", "utf-8", None, None),
        ("Is it Zoë?", "utf-8-sig", "UTF8", None),
    ],
)
def test_any_encoding_but_utf_8_is_shown_beside_a_word(saved, text, saved_as, named, shown):
    intake = Intake(encoding=named)
    path = saved(f'"question",answer\n{text},1\n'.encode(saved_as))
    assert [question.text for question in read_questions(path, intake=intake)] == [text]
    causes = [remark.partition(". If")[0] for remark in intake.read["remarks"]]
    assert causes == ([f"table.csv is read as {shown}"] if shown else [])


@pytest.mark.parametrize(("named", "line"), [("ascii", 2), ("utf-16", 1)])
def test_a_file_that_is_not_in_the_named_encoding_is_refused(saved, named, line):
    with pytest.raises(FoilError, match=f"line {line}: a character here is not {named.upper()}"):
        list(read_questions(saved(REPLIES), intake=Intake(encoding=named)))


@pytest.mark.parametrize("name", ["klingon", "base64", "punycode", "undefined", "a\0b"])
def test_a_name_that_is_no_encoding_is_refused(saved, name):
    with pytest.raises(FoilError, match="is not an encoding") as raised:
        foil.grade(saved(REPLIES), encoding=name)
    assert raised.value.option == "encoding"


def test_the_name_holds_for_a_joined_table_and_for_a_first_pass(saved):
    questions = saved(f"id,question,answer\n1,{RUSSIAN},2\n".encode("cp1251"), "questions.csv")
    replies = saved("id,key,response\n1,k,Два\n".encode("cp1251"))
    intake = Intake(joined=[(questions, "questions.csv")], encoding="cp1251")
    [row] = read_responses(replies, columns={"match": "key"}, intake=intake)
    assert (row.question.text, row.response) == (RUSSIAN, "Два")
    assert any(f"questions.csv {SHOWN}" in remark for remark in intake.read["remarks"])


def test_no_option_is_advised_for_a_table_that_has_none(saved):
    with pytest.raises(FoilError, match=r"line 2: .* Save the file as UTF-8\.$"):
        read_levels(saved("name\nНаталья\n".encode("cp1251")), "names.csv", {})


def test_a_study_file_names_the_encoding_of_each_source(saved, tmp_path):
    saved(REPLIES)
    saved("question,answer\nZoë?,1\n".encode(), "more.csv")
    study = write_study(tmp_path, text=NO_JUDGE)
    lines = [line for line in NO_JUDGE.splitlines() if not line.startswith("questions:")]
    source = "questions: {file: table.csv, encoding: windows-1251, also: [{file: more.csv}]}"
    study.write_text("\n".join([*lines, source]))
    assert [row.text for row in load_study(study).questions.rows.values()] == [RUSSIAN, "Zoë?"]
    # What is dumped enters a revision's key.
    assert "encoding" not in QuestionSource(file="table.csv").model_dump()


@in_a_database
def test_python_and_the_command_take_it(saved, tmp_path):
    assert list(foil.grade(saved(REPLIES), encoding="cp1251")["question"]) == [RUSSIAN]
    study = write_study(tmp_path, text=NO_JUDGE)
    assert RUSSIAN in str(foil.plan(study, questions=saved(REPLIES), encoding="cp1251"))
    with pytest.raises(FoilError, match=r"name its encoding with --encoding\.$"):
        command("import", "responses", saved(PAIRS), "--study", "s")
    command("import", "responses", saved(PAIRS), "--study", "s", "--encoding", "cp1251")
    imported = foil.study("s").import_ratings(saved(RATINGS), encoding="cp1251")
    assert imported["ratings"] == {"Наталья": 1}


@in_a_database
def test_the_api_takes_it():
    client = with_token("ada", "admin")
    pairs = client.post("/api/studies/s/responses", {"file": upload(PAIRS), "encoding": "cp1251"})
    assert SHOWN in pairs.json()["read"]["remarks"][0]
    ratings = client.post("/api/studies/s/ratings?encoding=cp1251", {"file": upload(RATINGS)})
    assert ratings.json()["ratings"] == {"Наталья": 1}


@in_a_database
def test_the_sites_forms_take_it():
    client = signed_in_as("ada", "admin")
    form = {"study": "s", "preview": 1}
    refused = client.post("/import/", form | {"file": upload(REPLIES)})
    assert "name its encoding with “Encoding”" in words(refused)
    assert 'name="encoding"' in refused.text
    previewed = client.post("/import/", form | {"file": upload(REPLIES), "encoding": "cp1251"})
    assert SHOWN in words(previewed)

    AllowedModel.objects.create(name="openai/writer")
    form = {"text": NO_JUDGE, "file": upload(REPLIES), "encoding": "cp1251"}
    assert SHOWN in html.unescape(client.post("/new/file/", form).text)
