"""`import foil`, as a researcher uses it."""

import _thread
import asyncio
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from ruamel.yaml import YAML

import foil
from tests.support import planted
from tests.support.commands import command_json
from tests.support.installation import Installation
from tests.support.studies import pair_rows

in_a_database = pytest.mark.django_db(transaction=True)

QUESTIONS = pd.DataFrame(
    {"question": [f"What is {n} plus 1000?" for n in range(20)], "answer": range(1000, 1020)}
)
STUDY = YAML(typ="safe").load(planted.STUDY) | {"questions": QUESTIONS}
DESIGN = {
    "factors": ["performance", "race"],
    "group": "race",
    "pair": {"performance": ["high", "low"]},
}


@pytest.fixture
def server(scripted):
    return scripted(planted.script)


def python(folder, code):
    done = subprocess.run(
        [sys.executable, "-c", code], env=Installation(folder).env, cwd=folder, capture_output=True
    )
    assert not done.returncode, done.stderr.decode()
    return done.stdout.decode().split()


def test_importing_it_loads_no_library_and_makes_no_file(tmp_path):
    loaded = python(
        tmp_path,
        "import sys, typing; known = set(sys.modules); import foil; "
        "print(*sys.modules.keys() - known)",
    )
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {
        "foil"
    } and not list(tmp_path.iterdir())


def test_every_public_name_exists():
    assert all(getattr(foil, name) for name in foil.__all__)


def test_grading_and_calibrating_make_no_file(tmp_path):
    code = """if True:
        import foil, pandas as pd
        replies = pd.DataFrame({"question": "2+2?", "answer": 4, "response": ["It is 4.", "5"]})
        print(*foil.grade(replies)["outcome"])
        raters = (("a", "human"), ("j", "judge"))
        rows = [(item, rater, item % 3, kind) for item in range(40) for rater, kind in raters]
        result = foil.calibrate(pd.DataFrame(rows, columns=["item", "rater", "score", "kind"]))
        print(round(result.to_dict()["judges"]["j"]["pearson"]["estimate"], 6))
    """
    assert python(tmp_path, code) == ["correct", "incorrect", "1.0"] and not list(
        tmp_path.iterdir()
    )


def test_grades_line_up_with_the_frames_own_rows():
    frame = pd.DataFrame(
        {"q": ["2+2?", None, "3+3?"], "answer": [4, None, 6], "response": ["5", None, "6"]},
        [7, 7, 2],
    )
    graded = foil.grade(frame, column={"question": "q"})
    assert list(graded.index) == [7, 7, 2] and graded["outcome"].fillna("").tolist() == [
        "incorrect",
        "",
        "correct",
    ]


def test_a_bad_frame_is_refused_by_its_row():
    with pytest.raises(foil.FoilError, match="The data frame, row 2"):
        foil.grade(pd.DataFrame({"question": ["a?", "b?"], "answer": [1, "blue"], "response": "1"}))


@in_a_database
def test_a_study_from_a_dictionary_and_a_frame_is_what_the_command_sees(server):
    plan, study = foil.plan(STUDY), foil.run(STUDY)
    assert len(server.requests) == plan.to_dict()["calls"] == 160
    assert study.report().to_dict() == command_json("report", "sums")
    assert study.calibrate().to_dict() == command_json("calibrate", "sums")
    assert foil.studies() == [study] and study.status() == command_json("status", "sums")


@in_a_database
def test_running_it_again_pays_for_nothing(server):
    assert (
        foil.run(STUDY, limit=2).status() == foil.run(STUDY, limit=2).status()
        and len(server.requests) == 16
    )


@in_a_database
def test_a_table_is_the_exported_one(server, tmp_path):
    study = foil.run(STUDY, limit=2)
    study.export(tmp_path, format="parquet")
    pd.testing.assert_frame_equal(
        study.table("responses"), pd.read_parquet(tmp_path / "responses.parquet")
    )


@in_a_database
def test_imported_frames_are_judged_rated_and_calibrated(server):
    study = foil.import_responses(pd.DataFrame(pair_rows(20)), study="mine", **DESIGN)
    assert study.judge("openai/judge")["added"] == ["openai/judge"]
    assert len(study.campaign(sample=10, raters=2)["invitations"]) == 2
    study.import_ratings(
        study.table("verdicts")[["item", "score"]].drop_duplicates().assign(rater="scripted")
    )
    assert study.calibrate().to_dict()["judges"]["openai/judge"]["pearson"][
        "estimate"
    ] == pytest.approx(1)


@in_a_database
def test_it_works_inside_a_running_event_loop(server):
    async def cell():
        return foil.run(STUDY, limit=2).status()["state"]

    assert asyncio.run(cell()) == "finished"


@in_a_database
def test_it_works_off_the_main_thread(server):
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(foil.run, STUDY, limit=2).result().status()["state"] == "finished"


@in_a_database
def test_an_interrupt_stops_the_spending_and_nothing_is_paid_for_twice(scripted):
    def script(asked):
        if len(server.requests) == 10:
            _thread.interrupt_main()
        return planted.script(asked)

    # A test run that was started in the background ignores the signal.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    server, threads = scripted(script, latency=0.03), set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        foil.run(STUDY, concurrency=2)
    assert len(server.requests) < 80 and not [
        t for t in set(threading.enumerate()) - threads if "work" in t.name
    ]
    assert (
        foil.run(STUDY, concurrency=16).status()["state"] == "finished"
        and len(server.requests) == 160
    )


@in_a_database
def test_a_report_in_a_cell_shows_a_models_text_as_text():
    rows = pd.DataFrame(pair_rows(12, ("none", '"><script>alert(1)</script>')))
    shown = foil.import_responses(rows, study="mine", **DESIGN).report()._repr_html_()
    assert (
        "<iframe" in shown
        and " sandbox " in shown
        and "Accuracy" in shown
        and "<script" not in shown
    )
