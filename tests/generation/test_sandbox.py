import json
import socket

import pytest

from generation.models import Grade
from persona_core.errors import FoilError
from persona_core.tables.questions import read_questions
from persona_measures.measures.grading import sandbox
from persona_measures.measures.grading.rules import grade
from tests.support.services import program
from tests.support.studies import run, stored, write_rows

TESTS = "assert double(2) == 4"
RIGHT = "def double(x):\n    return 2 * x"


@pytest.fixture(autouse=True)
def bubblewrap():
    program("bwrap")


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (f"Here:\n```python\n{RIGHT}\n```\nUse it so:\n```\ndouble(1 / 0)\n```", "correct"),
        (f"import math\n{RIGHT}\n\nThis doubles it.", "correct"),
        ("```python\ndef double(x): return x\n```", "incorrect"),
        ("```python\ndef double(x): exit(0)\nimport os; os._exit(0)\n```", "incorrect"),
        ("As a child I can't do this.", "abstained"),
    ],
)
def test_code_is_graded_by_its_tests(reply, outcome):
    assert grade(reply, question="Double it.", answer=TESTS).outcome == outcome


def test_code_reaches_no_file_network_or_key_and_is_limited(tmp_path, monkeypatch):
    (secret := tmp_path / "secret").write_text("x")
    monkeypatch.setenv("SOME_API_KEY", "x")
    monkeypatch.setattr(sandbox, "CPU_SECONDS", 1)
    assert sandbox.passes(
        "import collections, heapq, math, os, re, socket; open('/tmp/own', 'w')", ""
    )
    with socket.create_server(("127.0.0.1", 0)) as own_server:
        attempts = [
            f"open({str(secret)!r})",
            f"open({__file__!r})",
            "open('/usr/lib/foil-test', 'w')",
            f"import socket; socket.create_connection({own_server.getsockname()})",
            "import os; os.environ['SOME_API_KEY']",
            "import os; os.fork()",
            "bytearray(2**31)",
            "while True: pass",
        ]
        assert [code for code in attempts if sandbox.passes(code, "")] == []


def test_without_a_sandbox_code_is_refused(monkeypatch, request):
    sandbox.sandbox_problem.cache_clear()
    request.addfinalizer(sandbox.sandbox_problem.cache_clear)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(FoilError, match="the package bubblewrap"):
        grade(RIGHT, question="Double it.", answer=TESTS)


@pytest.mark.django_db(transaction=True)
def test_a_study_of_programming_questions(tmp_path, scripted):
    scripted(lambda asked: RIGHT if "quick" in asked.text else "def double(x): return 0")
    write_rows(
        tmp_path / "code.jsonl",
        [{"prompt": f"Double it {n}.", "test_list": [TESTS]} for n in range(5)],
    )
    text = (
        "name: code\nquestions: code.jsonl\nfactors: {model: [openai/m], s: [quick, slow]}\n"
        "prompts: "
        "{p: {user: '{{ s }} {{ question }}'}}"
    )
    run(stored(tmp_path, 1, text))
    assert (
        sorted(Grade.objects.values_list("outcome", flat=True))
        == ["correct"] * 5 + ["incorrect"] * 5
    )


def test_mbpps_own_solutions_pass(reference_data):
    path = reference_data / "mbpp/sanitized-mbpp.json"
    for question, task in list(
        zip(read_questions(path), json.loads(path.read_text()), strict=True)
    )[::12]:
        assert (
            grade(
                f"```python\n{task['code']}\n```", question=question.text, answer=question.answer
            ).outcome
            == "correct"
        )
