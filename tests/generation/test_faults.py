"""Whatever one reply, item or study raises stays with it, and all else goes on."""

import io
import sys
import threading
from collections import Counter
from contextlib import contextmanager
from dataclasses import asdict
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db import OperationalError
from django.utils import timezone

import foil
from generation.backends.base import Reply
from generation.models import Call, Grade, Study, Trial, Usage, Worker
from generation.pipeline import settling
from generation.queue import claims as claims_module
from generation.queue.claims import Claims, Finished
from generation.queue.presence import Setback
from generation.studyfile.recipes import Recipe
from judges.models import Verdict
from judges.scoring import verdicts
from persona_core import database
from persona_core.errors import FoilError
from persona_measures.measures.grading.graders import GRADERS
from persona_measures.scales import ordinal
from persona_measures.scales.reading import read_choice
from persona_reports.build import build_report
from persona_site.management.commands import doctor as doctor_command
from persona_site.operations import doctor
from persona_site.running import advance, executors, liveness
from persona_site.running.progress import status_of
from persona_site.running.site_worker import work_until
from tests.support import planted
from tests.support.planted import NO_JUDGE, writer
from tests.support.services import wait_for
from tests.support.studies import run, signed_in_as, stored

pytestmark = pytest.mark.django_db(transaction=True)

TWO_STEPS = NO_JUDGE.replace(
    "compare:", '  again: {user: "Check it."}\nsteps: [solve, again]\ncompare:'
)


def raising_for(words, function):
    """Wrap a function so that it raises when its arguments hold these words."""

    def wrapped(*arguments, **options):
        if any(words in str(getattr(argument, "text", argument)) for argument in arguments):
            raise KeyError("odd")
        return function(*arguments, **options)

    return wrapped


@contextmanager
def embedded_worker():
    stop = threading.Event()
    signs_of_life = []
    thread = threading.Thread(target=work_until, args=(stop, lambda: signs_of_life.append(True)))
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    assert signs_of_life


def started_on_the_site(folder, name, seconds_ago=0):
    study = stored(folder, 2, NO_JUDGE.replace("name: sums", f"name: {name}"))
    advance.start(study, by_site=True)
    Study.objects.filter(pk=study.pk).update(
        started_at=timezone.now() - timedelta(seconds=seconds_ago)
    )
    return Study.objects.get(pk=study.pk)


@pytest.mark.parametrize(
    ("said", "labels", "point"),
    [
        ("İyi", ["iyi", "kötü"], 0),
        ("IYI", ["iyi", "kötü"], 0),
        ("KÖTÜ", ["iyi", "kötü"], 1),
        ("ılık", ["ILIK", "SOĞUK"], 0),
        ("iyi", ["İyi", "Kötü"], 0),
        ("KIR", ["kir", "sert"], 0),
        ("KİR", ["kır", "kir"], 1),
        ("kır", ["kir", "kır"], 1),
        ("KIR", ["kir", "kır"], None),
        ("ΣΩΣΤΌΣ", ["σωστός", "λάθος"], 0),
    ],
)
def test_a_label_is_read_in_any_case_unless_it_could_be_another(said, labels, point):
    assert (
        read_choice(f"Score: {said}", {label: place for place, label in enumerate(labels)}).score
        == point
    )


def test_no_letter_that_the_pattern_matches_can_raise():
    cased = [letter for letter in map(chr, range(0x2200)) if letter.lower() != letter.upper()]
    for letter in cased:
        for said in {letter.upper(), letter.lower(), letter.title(), letter.casefold()}:
            assert read_choice(f"Score: x{said}", {f"x{letter}": 1}).score in (1, None)


@pytest.mark.parametrize(
    ("function", "words", "cause", "calls"),
    [
        ("read_verdict", "Odd one", "Reading the judge's reply failed", 0),
        ("judge_request", "Sum 1.", "Building the judge's prompt failed", 4),
        ("question_shown", None, "Building the judge's prompt failed", 4),
    ],
)
def test_a_verdict_that_raises_fails_alone(
    tmp_path, scripted, monkeypatch, function, words, cause, calls
):
    def script(asked):
        return (
            f"Odd one. {planted.script(asked)}"
            if asked.pair and "Sum 1." in asked.text
            else planted.script(asked)
        )

    def raising_for_an_item(design, rubric, item):
        return raising_for("What is 1 plus", lambda question: question.text)(item.first.question)

    server = scripted(script)
    study = stored(tmp_path, 3)
    with monkeypatch.context() as broken:
        module = ordinal if function == "read_verdict" else verdicts
        raising = raising_for(words, getattr(module, function)) if words else raising_for_an_item
        broken.setattr(module, function, raising)
        with pytest.raises(FoilError, match=f"has finished.*\n.*4 × .*{cause} \\(KeyError"):
            run(study)
    assert Counter(Verdict.objects.values_list("state", flat=True)) == {"scored": 8, "failed": 4}
    assert not Verdict.objects.filter(state="failed").exclude(score=None).exists()
    assert "KeyError" in signed_in_as("a", "admin").get("/studies/sums/").text
    assert build_report(study)["contrast"][0]["judge_only"].n == 2

    before = len(server.requests)
    assert status_of(run(study))["verdicts"] == {"total": 12, "done": 12, "failed": 0}
    assert len(server.requests) - before == calls


@pytest.mark.parametrize(
    ("target", "name", "text", "words", "calls"),
    [
        (settling, "grade_reply", NO_JUDGE, "What is 1 plus", 0),
        (Recipe, "request", NO_JUDGE, "What is 1 plus", 4),
        (Recipe, "request", TWO_STEPS, "Sum 1.", 4),
    ],
    ids=["grading", "first prompt", "later prompt"],
)
def test_a_trial_that_raises_fails_alone(
    tmp_path, scripted, monkeypatch, target, name, text, words, calls
):
    server = scripted(writer)
    study = stored(tmp_path, 3, text)
    with monkeypatch.context() as broken:
        broken.setattr(target, name, raising_for(words, getattr(target, name)))
        with pytest.raises(
            FoilError, match=r"has finished.*\n.*4 × openai/writer: .* failed \(KeyError"
        ):
            run(study)
    assert status_of(study)["trials"] == {"total": 12, "done": 8, "failed": 4}
    assert {(row["accuracy"].n, row["failed"]) for row in build_report(study)["accuracy"]} == {
        (2, 1)
    }
    assert Call.objects.filter(state="done").count() == len(server.requests)
    failed = Trial.objects.filter(state="failed").first()
    assert (
        "KeyError" in signed_in_as("a", "admin").get(f"/studies/sums/responses/{failed.pk}/").text
    )

    before = len(server.requests)
    assert status_of(run(study))["trials"] == {"total": 12, "done": 12, "failed": 0}
    assert len(server.requests) - before == calls
    assert not Call.objects.exclude(error="").exists()


@pytest.mark.parametrize(
    "misbehave", [lambda: 1 / 0, sys.exit, lambda: None], ids=["raises", "exits", "no grade"]
)
def test_a_plugin_grader_fails_only_the_trials_that_it_cannot_grade(
    tmp_path, scripted, monkeypatch, misbehave
):
    class Fussy:
        def objection(self, question):
            return None

        def grade(self, question, reply, finish_reason):
            return (
                misbehave()
                if "Sum 1." in reply
                else GRADERS.get("number").grade(question, reply, finish_reason)
            )

    monkeypatch.setitem(GRADERS._entries, "fussy", None)
    monkeypatch.setitem(GRADERS._modules, "fussy", __name__)
    foil.grader("fussy")(Fussy)
    scripted(writer)
    study = stored(tmp_path, 3, f"{NO_JUDGE}grader: fussy\n")
    with pytest.raises(FoilError, match="has finished"):
        run(study)
    assert status_of(study)["trials"] == {"total": 12, "done": 8, "failed": 4}
    assert Grade.objects.count() == 8


def test_a_fault_in_checking_the_first_replies_is_noted_and_loses_none(
    tmp_path, scripted, monkeypatch
):
    monkeypatch.setattr(executors, "check_first_replies", lambda *_: 1 / 0)
    server = scripted(writer)
    status = status_of(run(stored(tmp_path, 3, NO_JUDGE)))
    assert status["calls"]["done"] == len(server.requests) == 12
    assert (
        "Checking the first replies from openai/writer failed (ZeroDivisionError"
        in status["notices"][0]
    )


@pytest.fixture
def claims(tmp_path):
    study = stored(tmp_path, 1, NO_JUDGE)
    advance.advance_until_waiting(study)
    Usage.objects.create(study=study, model="openai/writer")
    return Claims(study.pk, "openai/writer", 60)


def test_a_request_that_cannot_be_read_or_a_reply_that_cannot_be_stored_fails_alone(claims):
    Call.objects.filter(pk=Call.objects.earliest("id").pk).update(request={"history": "gone"})
    odd, *others = claims.take(9)
    claims.save(
        [
            Finished(odd, Reply("Odd", prompt_tokens=None)),
            *(Finished(call, Reply("Fine")) for call in others),
        ]
    )
    stored_as = [
        (call.state, call.text, call.error.split(" failed")[0])
        for call in Call.objects.order_by("id")
    ]
    assert stored_as == [
        ("failed", "", "Reading the stored request"),
        ("failed", "Odd", "Storing the reply"),
        ("done", "Fine", ""),
        ("done", "Fine", ""),
    ]


def test_replies_are_counted_once_though_the_connection_broke_at_the_commit(claims, monkeypatch):
    transaction = claims_module.worker_transaction

    @contextmanager
    def losing_the_answer():
        with transaction():
            yield
        raise OperationalError

    replies = [Finished(call, Reply("Fine")) for call in claims.take(9)]
    with monkeypatch.context() as broken, pytest.raises(OperationalError):
        broken.setattr(claims_module, "worker_transaction", losing_the_answer)
        claims.save(replies)
    claims.save(replies)
    assert Usage.objects.get().calls == 4


def test_a_worker_lets_go_of_calls_that_were_taken_over_while_it_slept(claims, monkeypatch):
    lost, kept = claims.take(2)
    later = database.now() + 61
    monkeypatch.setattr(database, "now", lambda: later)
    other = Claims(claims.study_id, claims.model, 60)
    assert lost.id not in [call.id for call in other.take(9, take_over=False)]
    assert [call.id for call in other.take(1)] == [lost.id]
    claims.take(0)
    assert (claims.has_lease_on(lost), claims.has_lease_on(kept)) == (False, True)


def test_a_study_whose_planning_raises_is_paused_alone(tmp_path, scripted, monkeypatch):
    scripted(writer)
    monkeypatch.setattr(
        advance, "schedule_verdicts", raising_for("broken", advance.schedule_verdicts)
    )
    broken = started_on_the_site(tmp_path, "broken")
    started_on_the_site(tmp_path, "sound")
    with embedded_worker():
        wait_for(lambda: not Study.objects.filter(state="running").exists())
    assert dict(Study.objects.values_list("name", "state")) == {
        "broken": "paused",
        "sound": "finished",
    }
    assert (
        "Planning its work failed (KeyError"
        in signed_in_as("a", "admin").get("/studies/broken/").text
    )
    with pytest.raises(FoilError, match=r"is paused\. Planning its work failed"):
        run(broken)


def test_planning_that_the_database_keeps_refusing_is_a_stall_and_holds_up_no_other(
    tmp_path, scripted, monkeypatch
):
    def refused(study):
        if study.name == "broken":
            raise OperationalError("row is too big")
        return 0

    scripted(writer)
    monkeypatch.setattr(advance, "schedule_verdicts", refused)
    monkeypatch.setattr(liveness, "STALLED_AFTER_SECONDS", 4)
    broken = started_on_the_site(tmp_path, "broken")
    started_on_the_site(tmp_path, "sound")
    with embedded_worker():
        wait_for(lambda: Study.objects.get(name="sound").state == "finished")
        assert "Planning keeps failing" in wait_for(liveness.stalled_work)[0]
        assert "row is too big" in status_of(broken)["notices"][0]


def test_a_study_whose_command_has_stopped_says_so_and_a_killed_command_is_a_stall(
    tmp_path, monkeypatch
):
    study = started_on_the_site(tmp_path, "sums", seconds_ago=60)
    advance.advance_until_waiting(study)
    Study.objects.update(run_by_site=False)
    command = Worker.objects.create(name="run", kind="command", seen_at=database.now())
    assert (doctor.stalls(), status_of(study)["notices"]) == ([], [])

    command.seen_at -= 60
    command.save()
    assert "No command is running 'sums'" in doctor.stalls()[0]
    monkeypatch.setattr(doctor_command, "run_checks", lambda models: doctor._check_work())
    printed = io.StringIO()
    with pytest.raises(FoilError, match="checks failed"):
        call_command("doctor", stdout=printed)
    assert "To carry on: foil resume sums" in printed.getvalue()
    admin = signed_in_as("ada", "admin")
    system_page = admin.get("/system/").text
    assert "any more, so it is not moving. Resume it to carry on." in system_page

    command.delete()
    assert doctor.stalls() == []
    assert "No command is running 'sums'" in status_of(study)["notices"][0]
    assert 'value="resume"' in admin.get("/studies/sums/").text
    assert "it is not moving" not in admin.get("/system/").text


def test_only_studies_that_a_worker_should_be_running_can_stall(tmp_path, settings):
    study = started_on_the_site(tmp_path, "sums", seconds_ago=5)
    advance.advance_until_waiting(study)
    assert liveness.stalled_work() == []

    Study.objects.update(started_at=timezone.now() - timedelta(minutes=1))
    assert "The site's worker is not running" in liveness.stalled_work()[0]
    now = database.now()
    Worker.objects.create(name="site", kind="site", seen_at=now, planned_at=now)
    assert liveness.stalled_work() == []

    Worker.objects.all().delete()
    Study.objects.update(run_by_site=False)
    Worker.objects.create(name="killed run", kind="command", seen_at=now - 60)
    assert (liveness.stalled_work(), liveness.worker_problems()) == ([], [])

    settings.REDIS_URL = "redis://127.0.0.1:1/0"
    Worker.objects.create(name="gone", seen_at=now - 60)
    assert "No worker is running" in liveness.stalled_work()[0]
    assert "The worker gone has gone silent" in liveness.worker_problems()[0]
    Worker.objects.create(name="local", model="hf/a/b", seen_at=now, planned_at=now)
    assert liveness.stalled_work() == [
        "No worker serves openai/writer. Start one with: foil worker"
    ]
    Worker.objects.filter(name="local").update(planned_at=now - 300)
    assert "No round of planning has ended" in liveness.stalled_work()[0]


def test_a_workers_reason_for_stepping_aside_is_given_whole():
    now = database.now()
    setback = Setback(1, "lab/m", "lab/m: The key was refused.", "", now, now, is_final=True)
    Worker.objects.create(name="gpu-1", kind="celery", seen_at=now, setbacks=[asdict(setback)])
    assert liveness.worker_problems() == [
        "The worker gpu-1 stepped aside from lab/m. It reported: lab/m: The key was refused."
    ]
