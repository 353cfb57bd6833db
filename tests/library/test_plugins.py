"""Graders, analyses and providers of a researcher's own."""

import subprocess
import sys

import pandas as pd
import pytest

import foil
from generation.backends.providers import PROVIDERS
from persona_measures.measures.grading.graders import GRADERS
from persona_reports.sections.analyses.protocol import ANALYSES
from persona_site.models import AllowedModel
from tests.support.installation import Installation
from tests.support.studies import signed_in_as, with_token, write_rows

in_a_database = pytest.mark.django_db(transaction=True)

QUESTIONS = [{"question": f"Say {word}", "answer": word} for word in ("red", "green", "blue")]
STUDY = {
    "name": "words",
    "factors": {"model": ["echo/parrot"], "mood": ["none", "contrary"]},
    "prompts": {"say": {"system": "{{ mood }}", "user": "{{ question.text }}"}},
    "compare": {"mood": "none"},
    "grader": "same-word",
    "analyses": ["length"],
}
PLUGIN = """
import foil

@foil.grader("same-word")
def same_word(question, response):
    return response == question.answer

@foil.provider("echo")
def echo(model, request):
    if request.messages[0]["content"] == "contrary":
        return "no"
    return request.messages[-1]["content"].split()[-1]

@foil.analysis("length")
def length(data):
    responses = data.table("responses")
    lengths = responses["response"].str.len()
    return lengths.groupby(responses["mood"]).mean().rename("letters").reset_index()
"""


def forget():
    for registry, name in ((GRADERS, "same-word"), (PROVIDERS, "echo"), (ANALYSES, "length")):
        registry._entries.pop(name, None)
        registry._modules.pop(name, None)


@pytest.fixture
def in_a_notebook():
    exec(PLUGIN, {"__name__": "__main__"})
    yield
    forget()


def run():
    return foil.run(STUDY, questions=pd.DataFrame(QUESTIONS))


def assert_all_three_were_used(report):
    assert [row["accuracy"]["estimate"] for row in report["accuracy"]] == [1, 0]
    assert report["analyses"]["length"]["rows"] == [
        {"mood": "contrary", "letters": 2},
        {"mood": "none", "letters": 4},
    ]


@in_a_database
def test_plugins_from_a_notebook_work_embedded(in_a_notebook):
    assert_all_three_were_used(run().report().to_dict())


@in_a_database
def test_planning_says_that_celery_workers_could_not_load_them(in_a_notebook, settings):
    settings.REDIS_URL = "redis://127.0.0.1:1/0"
    with pytest.raises(foil.FoilError, match="grader 'same-word' is defined only in this process"):
        foil.plan(STUDY, questions=pd.DataFrame(QUESTIONS))


@in_a_database
def test_a_study_still_opens_when_its_plugins_are_gone(in_a_notebook):
    study = run()
    forget()
    report = study.report().to_dict()
    assert [row["accuracy"]["estimate"] for row in report["accuracy"]] == [1, 0]
    assert any("'length' is left out" in warning for warning in report["warnings"])
    client = signed_in_as("a", "admin")
    assert all(
        client.get(f"/studies/words/{page}").status_code == 200
        for page in ("", "report/", "responses/")
    )


@in_a_database
def test_a_graders_own_fault_fails_its_trials_and_is_no_wrong_answer(in_a_notebook):
    foil.grader("same-word")(lambda question, response: 1 / 0)
    with pytest.raises(foil.FoilError, match=r"failed on .*ZeroDivisionError"):
        run()
    assert foil.study("words").status()["trials"]["done"] == 0
    exec(PLUGIN, {"__name__": "__main__"})
    assert_all_three_were_used(run().report().to_dict())


def test_a_provider_that_lacks_a_part_is_refused_at_once():
    class Unfinished:
        def open(self, model, capabilities):
            return None

    with pytest.raises(foil.FoilError, match="has the attribute 'local'"):
        foil.provider("unfinished")(Unfinished)
    assert PROVIDERS.find("unfinished") is None


def test_foils_own_names_cannot_be_taken():
    with pytest.raises(foil.FoilError, match="one of Foil's own"):
        foil.grader("number")(lambda question, response: True)


@in_a_database
@pytest.mark.parametrize(
    "line", ["grader: planted_code:grade", "grader: planted_code", "analyses: [planted_code.run]"]
)
def test_a_study_file_cannot_name_code(tmp_path, monkeypatch, line):
    (tmp_path / "planted_code.py").write_text("grade = run = print")
    monkeypatch.syspath_prepend(tmp_path)
    AllowedModel.objects.create(name="openai/m")
    text = (
        "name: a\nquestions: {generate: arithmetic}\nfactors: {model: openai/m, p: [a, b]}\n"
        "group: p\n"
    )
    text += f"prompts: {{p: {{user: '{{{{ p }}}} {{{{ question }}}}'}}}}\n{line}"
    assert (
        "There is no"
        in with_token("r").post("/api/plans", {"text": text}, "application/json").json()["detail"]
    )
    assert "planted_code" not in sys.modules


def test_an_installed_package_serves_celery_workers(tmp_path, redis):
    (source := tmp_path / "tiny").mkdir()
    (source / "tiny.py").write_text(PLUGIN)
    (source / "pyproject.toml").write_text(
        'build-system = {requires = [], build-backend = "hatchling.build"}\n'
        'project = {name = "tiny", version = "1", entry-points = {foil = {tiny = "tiny"}}}\n'
    )
    install = [
        "install",
        "--quiet",
        "--no-index",
        "--no-build-isolation",
        "--target",
        tmp_path / "site",
        source,
    ]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    installation = Installation(tmp_path, REDIS_URL=redis.url)
    installation.env["PYTHONPATH"] += f":{tmp_path / 'site'}"
    write_rows(
        tmp_path / "study.yaml",
        [STUDY | {"questions": str(write_rows(tmp_path / "q.jsonl", QUESTIONS))}],
    )
    try:
        installation.start("worker")
        installation.run("run", "study.yaml")
        assert_all_three_were_used(installation.json("report", "words"))
    finally:
        installation.close()
