"""Nothing is paid for but through the gate, which knows the study's state, its budget and the
allowed models.
"""

import pytest

from generation.models import Call, Study, Usage
from generation.queue.budget import room_for
from judges.models import Judge
from persona_core.errors import FoilError
from persona_site.models import AllowedModel
from tests.support import planted
from tests.support.commands import command
from tests.support.studies import pair_rows, run, signed_in_as, stored, write_rows

pytestmark = pytest.mark.django_db(transaction=True)

PRICED = planted.NO_JUDGE + "budget: {money: 5}\nprices: {openai/writer: {input: 1, output: 1}}\n"
MORE_WORK = [
    ("judge", "sums", "--judge", "openai/judge"),
    ("regrade", "sums", "--model", "openai/reader"),
]


@pytest.fixture
def server(scripted):
    return scripted(planted.script)


def state():
    return Study.objects.get().state


@pytest.mark.parametrize("arguments", [*MORE_WORK, ("retry", "sums")])
def test_a_cancelled_study_is_not_restarted_by_other_work(tmp_path, server, arguments):
    stored(tmp_path, 2, planted.NO_JUDGE)
    command("cancel", "sums")
    with pytest.raises(FoilError, match="was cancelled"):
        command(*arguments)
    assert state() == "cancelled" and not server.requests and not Judge.objects.exists()


@pytest.mark.parametrize("arguments", MORE_WORK)
def test_a_paused_studys_generation_is_not_paid_for_by_other_work(tmp_path, server, arguments):
    stored(tmp_path, 2, planted.NO_JUDGE)
    command("pause", "sums")
    with pytest.raises(FoilError, match="would pay for those too"):
        command(*arguments)
    assert state() == "paused" and not server.requests


def test_a_judges_verdicts_never_come_from_two_servers(tmp_path, server, scripted):
    run(stored(tmp_path, 2))
    other = scripted(planted.script)
    with pytest.raises(
        FoilError, match="another address than where the judge openai/judge was added"
    ):
        command("judge", "sums", "--check")
    assert not other.requests


@pytest.mark.parametrize("arguments", MORE_WORK)
def test_an_unpriced_model_is_refused_under_a_money_budget(tmp_path, server, arguments):
    run(stored(tmp_path, 2, PRICED))
    calls = len(server.requests)
    with pytest.raises(FoilError, match="add the price of openai/"):
        command(*arguments)
    assert len(server.requests) == calls


def test_a_spent_budget_refuses_a_new_judge(tmp_path, server):
    run(stored(tmp_path, 2, planted.NO_JUDGE + "budget: {calls: 8}\n"))
    with pytest.raises(FoilError, match="budget of 8 in calls is spent"):
        command(*MORE_WORK[0])
    assert state() == "finished" and not Judge.objects.exists()


def test_a_money_budget_does_not_slow_a_local_model(tmp_path):
    study = stored(
        tmp_path,
        2,
        planted.NO_JUDGE.replace("openai/writer", "hf/org/model") + "budget: {money: 5}\n",
    )
    assert room_for(study, "hf/org/model", {}) == float("inf") and not Usage.objects.exists()


@pytest.fixture
def researcher(tmp_path, server):
    client = signed_in_as("r", "researcher")
    AllowedModel.objects.create(name="openai/judge")
    run(stored(tmp_path, 2))
    Study.objects.update(owner=client.user)
    return client


@pytest.mark.parametrize(
    ("page", "form"),
    [
        ("judges/{judge}/", {"prompt": "Be strict."}),
        ("calibration/act/", {"action": "check"}),
        ("calibration/act/", {"action": "judge", "model": "openai/judge", "method": "sampling"}),
        ("control/", {"action": "regrade", "model": "openai/judge"}),
    ],
)
def test_a_withdrawn_model_is_not_called_from_the_site(researcher, page, form):
    signed_in_as("a", "admin").post("/system/", {"model": "openai/judge", "action": "withdraw"})
    calls = Call.objects.count()
    reply = researcher.post(
        "/studies/sums/" + page.format(judge=Judge.objects.get().pk), form, follow=True
    )
    assert "not on the list of models" in reply.text
    assert (state(), Judge.objects.count(), Call.objects.count()) == ("finished", 1, calls)


def test_withdrawing_a_model_pauses_the_sites_work_with_it(researcher):
    researcher.post("/studies/sums/calibration/act/", {"action": "check"})
    assert state() == "running"
    signed_in_as("a", "admin").post("/system/", {"model": "openai/judge", "action": "withdraw"})
    assert (
        state() == "paused"
        and "withdrawn the model openai/judge" in Study.objects.get().pause_cause
    )


def test_self_checks_are_not_queued_on_a_cancelled_study(researcher):
    Study.objects.update(state="cancelled")
    reply = researcher.post("/studies/sums/calibration/act/", {"action": "check"}, follow=True)
    assert "was cancelled" in reply.text and not Call.objects.filter(state="open").exists()


@pytest.mark.parametrize(
    ("allowed", "expected"), [(True, ("running", True)), (False, ("paused", False))]
)
def test_an_import_on_the_site_has_the_site_run_the_judges_if_it_may(
    tmp_path, server, allowed, expected
):
    design = {"factors": "performance,race", "pair": "performance=high,low"}
    flags = [part for name, value in design.items() for part in (f"--{name}", value)]
    command(
        "import",
        "responses",
        write_rows(tmp_path / "a.jsonl", pair_rows(1)),
        "--study",
        "sums",
        *flags,
    )
    command(*MORE_WORK[0])
    client = signed_in_as("r", "researcher")
    Study.objects.update(owner=client.user)
    AllowedModel.objects.create(name="openai/judge" if allowed else "openai/other")
    with write_rows(tmp_path / "b.jsonl", pair_rows(2)).open() as file:
        assert (
            "4 new responses"
            in client.post("/import/", design | {"study": "sums", "file": file}, follow=True).text
        )
    assert Study.objects.values_list("state", "run_by_site").get() == expected
