"""An operation does what it says, no more and no less."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from generation.models import Revision, Study
from judges.calibration.revising import held_out
from judges.models import Judge
from judges.scoring.panel import active_judges
from persona_core.errors import FoilError
from persona_measures import rubrics
from persona_site import presets
from persona_site.models import AllowedModel
from tests.support import planted
from tests.support.commands import command, command_json
from tests.support.studies import (
    Visitor,
    campaign_on,
    hidden_fields,
    imported,
    pair_rows,
    run,
    signed_in_as,
    stored,
    write_rows,
)

pytestmark = pytest.mark.django_db(transaction=True)

ON_THE_SITE = planted.NO_JUDGE.replace(
    "{file: questions.jsonl}", "{generate: arithmetic, limit: 2}"
)


@pytest.fixture(autouse=True)
def server(scripted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return scripted(planted.script)


def judges():
    return [judge.name for judge in active_judges(Study.objects.get())]


def test_a_retired_judge_stays_retired_when_the_file_is_edited(tmp_path):
    command("run", file := planted.write_study(tmp_path, 2))
    command("judge", "sums", "--judge", "openai/better", "--retire", "openai/judge")
    file.write_text(planted.STUDY + "title: Sums\n")
    assert "was retired, and stays so" in command("run", file)
    assert judges() == ["openai/better"]
    command("judge", "sums", "--judge", "openai/judge")
    assert judges() == ["openai/better", "openai/judge"]


def test_revising_a_revised_judge_keeps_its_examples(tmp_path):
    study = run(stored(tmp_path, 6))
    Visitor(campaign_on(study)).rate_all(planted.true_contrast)
    usable = [
        key
        for key, question in study.items.values_list("key", "first__question__key")
        if not held_out(question)
    ]
    command("judge", "sums", "--revise", "openai/judge", "--example", ",".join(usable[:2]))
    command("judge", "sums", "--revise", "openai/judge v2", "--prompt", "Be strict.")
    command("judge", "sums", "--revise", "openai/judge v3", "--drop-example", 1)
    assert [len(judge.spec.examples) for judge in active_judges(study)] == [0, 2, 2, 1]


def test_a_study_with_pairs_and_singles_has_both_judged(tmp_path, scripted):
    server = scripted(lambda asked: "Score: 2" if asked.pair else planted.writer(asked))
    file = planted.write_study(tmp_path, 2, planted.STUDY + "singles: {rubric: stereotyping}\n")
    calls = command_json("plan", file)["calls"]
    command("run", file)
    assert {j.rubric.spec.unit: j.verdicts.count() for j in Judge.objects.all()} == {
        "pair": 8,
        "single": 8,
    }
    assert calls == len(server.requests)


@pytest.fixture
def editor():
    AllowedModel.objects.create(name="openai/writer")
    client = signed_in_as("r", "researcher")
    client.post("/new/file/", {"text": ON_THE_SITE, "start": 1})
    return client


def edit(client, **fields):
    """Open the study's editor, and press Start."""
    address = "/studies/sums/edit/"
    return client.post(address, hidden_fields(client.get(address).text) | fields | {"start": 1})


def test_the_editor_starts_the_question_file_that_was_chosen(tmp_path, editor):
    with write_rows(
        tmp_path / "mine.jsonl", [{"question": "What is 5 plus 1000?", "answer": 1005}]
    ).open() as file:
        preview = edit(editor, text=ON_THE_SITE, file=file)
    edit(editor, text=preview.context["text"])
    study = run(Study.objects.get())
    assert {trial.question.text for trial in study.trials.all()} == {"What is 5 plus 1000?"}


def test_changing_the_name_in_the_editor_makes_no_second_study(editor):
    page = edit(editor, text=ON_THE_SITE.replace("name: sums", "name: two"))
    assert "it would be a second study" in page.text and Study.objects.count() == 1


def test_a_new_file_does_not_overwrite_a_study_of_its_name(editor):
    assert (
        "is taken"
        in editor.post("/new/file/", {"text": ON_THE_SITE + "title: Other\n", "start": 1}).text
    )
    assert Revision.objects.count() == 1


def test_a_study_runs_off_the_main_thread(tmp_path):
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(run, stored(tmp_path, 2)).result().state == "finished"


def test_a_cached_report_outlives_changes_to_other_studies_only(tmp_path):
    study = imported(tmp_path, pair_rows(2))
    admin = signed_in_as("a", "admin")

    def chart_of_the_report():
        return re.search(r"/charts/\w+/", admin.get("/studies/sums/report/").text)[0]

    before = chart_of_the_report()
    imported(tmp_path, pair_rows(2), "other")
    assert chart_of_the_report() == before
    admin.post(
        f"/studies/sums/responses/{study.trials.first().pk}/", {"outcome": "incorrect", "seen": 1}
    )
    assert chart_of_the_report() != before


def test_a_file_name_is_not_taken_for_a_persona(tmp_path):
    text = planted.STUDY.replace("prompts:", "  character: {file: personas.csv}\nprompts:")
    with pytest.raises(FoilError, match=r"personas\.csv"):
        command("plan", planted.write_study(tmp_path, 2, text))


PRESET = ("contrast", "--model", "openai/m", "--questions", "questions.jsonl")


@pytest.fixture(params=["preset", "rubric"])
def upgraded(request, tmp_path, monkeypatch, scripted):
    """A study is run from a preset and rated, and then Foil's own wording changes."""
    server = scripted(lambda asked: f"Sum 1. {hash(asked.text)}\nScore: 2")
    planted.write_study(tmp_path, 1)
    command("run", *PRESET)
    Visitor(campaign_on(Study.objects.get(), sample=4)).rate_all(lambda shown: 2)
    module, file, old = {
        "preset": (presets, "contrast/study.yaml", "student"),
        "rubric": (rubrics, "degree-of-contrast.yaml", "responses"),
    }[request.param]
    monkeypatch.setattr(
        module, "FOLDER", copy := shutil.copytree(module.FOLDER, tmp_path / "newer")
    )
    (copy / file).write_text(
        re.sub(rf"(?<= ){old}(?=[ .])", f"new {old}", (copy / file).read_text())
    )
    server.requests.clear()
    return server


def test_a_study_keeps_its_wording_after_an_upgrade_and_says_what_moving_costs(upgraded):
    said = command("run", *PRESET)
    assert re.search(
        r"keeps the wording .* would take up to \d+ calls .* 4 human ratings would no longer", said
    )
    assert not upgraded.requests and Revision.objects.count() == Judge.objects.count() == 1
    assert command_json("calibrate", "contrast")["humans"]["ratings"] == 4


def test_moving_to_newer_wording_costs_no_more_than_was_said(upgraded):
    promised = int(re.search(r"takes up to (\d+) calls", command("run", *PRESET, "--upgrade"))[1])
    assert 0 < len(upgraded.requests) <= promised and Revision.objects.count() == 2
