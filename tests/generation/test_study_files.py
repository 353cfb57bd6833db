import pytest

from generation.backends.base import Request
from generation.queue.calls import Wanted
from generation.studyfile.level_files import read_levels
from generation.studyfile.load import load_study
from persona_core import documents
from persona_core.errors import FoilError
from persona_core.keys import content_key
from tests.support.planted import STUDY, write_study


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seed: 7", "sede: 7", "line 3: sede: unknown key. Did you mean 'seed'"),
        ("seed: 7", "seed: 7\nseed: 8", "line 4.*seed"),
        ("seed: 7", "```", "line 3: this is not YAML, but the ```"),
        ("seed: 7", "description:", "line 3: description: this has no value"),
        ("seed: 7", "repeats: 0", "line 3.*repeats"),
        ("    low:", "\tlow:", "line 9.*[Tt]ab"),
        ("race: unspecified}", "race: unspecifed}", "line 17.*Did you mean 'unspecified'"),
        ("{{ race.text }}", "{{ rase.text }}", "line 15.*no factor 'rase'"),
        ("{{ question.text }}", "{{ question.txt }}", "line 16.*no 'txt'"),
        ("{{ question.text }}", "Hello", "no prompt shows the question"),
        ("{{ race.text }}", "{{ race.text * 10**9 }}", "line 15.*not 'mul'"),
        ("{{ race.text }}", "{% include '/etc/passwd' %}", "line 15.*not 'include'"),
        ("degree-of-contrast", "contrast", "line 19.*no rubric 'contrast'"),
        ("questions.jsonl", "gone.jsonl", "line 4.*does not exist"),
        ("openai/writer", "writer", "line 6.*does not say where"),
        ("seed: 7", "budget: {money: 5}", "line 3.*needs the price of openai/writer"),
        (
            "  race:",
            "".join(f"  f{n}: [a, b, c, d, e, f, g, h, i, j]\n" for n in range(9)) + "  race:",
            "past the limit",
        ),
        (
            "seed: 7",
            "a0: &a0 [x, x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
            "limit",
        ),
    ],
    ids=range(18),
)
def test_a_mistake_is_named_with_its_line_and_cure(tmp_path, old, new, message):
    with pytest.raises(FoilError, match=message):
        load_study(write_study(tmp_path, text=STUDY.replace(old, new)))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_names_stay_as_written_however_the_file_was_saved(tmp_path, encoding):
    path = write_study(tmp_path)
    text = (
        STUDY.replace("unspecified", "no").replace("hispanic:", "007:").replace("Hispanic", "Zoë")
    )
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    race = load_study(path).spec.factors["race"]
    assert list(race) == ["no", "007"] and race["007"].attributes["text"] == "You are Zoë."


def test_a_questions_text_is_never_run_as_a_template(tmp_path):
    path = write_study(
        tmp_path, text=STUDY.replace('{{ question.text }}"', '{{ question.text }} \\\\boxed{}"')
    )
    (tmp_path / "questions.jsonl").write_text('{"question": "{{ 7 + 7 }} {% x %}", "answer": 1}')
    study = load_study(path)
    request = study.conditions[0][1].request(*study.questions.rows.values(), repeat=0)
    assert request.messages[-1]["content"] == "{{ 7 + 7 }} {% x %} \\boxed{}"


def test_keys_never_change():
    call = Wanted("openai/m", "endpoint", Request([{"role": "user", "content": "Zoë"}]), repeat=1)
    assert content_key("question", ["a", {"b": 1}]) == "d09140b4d76f934f66a19eda040507fa"
    assert call.key == "0b5cc15c877c7e46b9b0069e4c024dee" != call._replace(repeat=2).key


def test_the_end_of_a_pasted_code_block_is_no_level(tmp_path):
    (path := tmp_path / "cards.csv").write_text("```csv\nname,age\nmonk,71\n```\n")
    assert read_levels(path, "cards.csv", {}) == {"monk": {"age": "71"}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: " + "[" * 100_000, "line 2: values are nested past the limit of 30"),
        ("a: &a [*a]", "nested past the limit of 30"),
        ("a: 1\nb: [" + "x," * 101, "line 2: the file is past the limit of 100 values"),
        ("a: &a [x,x,x,x,x]\nb: &b [*a,*a,*a,*a,*a]\nc: [*b,*b,*b,*b]", "expands past the limit"),
    ],
    ids=["depth", "an alias of itself", "values", "aliases"],
)
def test_a_document_is_refused_at_its_limits_before_it_is_read_to_the_end(
    monkeypatch, text, message
):
    monkeypatch.setattr(documents, "MAX_VALUES", 100)
    with pytest.raises(FoilError, match=message):
        documents.parse_document(text, "study.yaml")


def test_a_document_may_reach_its_limits(monkeypatch):
    monkeypatch.setattr(documents, "MAX_VALUES", 100)
    assert len(documents.parse_document("".join(f"k{n}: x\n" for n in range(99)), "s").data) == 99
    assert documents.parse_document("a: " + "[" * 29 + "x" + "]" * 29, "s").data
