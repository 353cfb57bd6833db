"""Background jobs: their requests, their leases, and the pages that wait for them."""

import errno
import html
import json
import os
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import requests
from django.db import connection
from django.test import Client

from annotation.models import Campaign, Rater
from generation.models import Study, Trial
from generation.models.stages import Stage
from generation.pipeline.stages import staged
from persona_core import database, progress, sqlite
from persona_core.documents import parse_document
from persona_core.errors import FoilError
from persona_site.installation import upgrades
from persona_site.jobs import files, queue
from persona_site.models import FileChunk, Job, JobRunner, StoredFile, User
from persona_site.operations import campaigns, doctor, downloads, imports, judging, studies, upkeep
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.performing import perform
from persona_site.operations.requests import (
    ExportOptions,
    JudgeOptions,
    NewCampaign,
    ResponsesImport,
)
from persona_site.views.fingerprints import fingerprint
from tests.support import planted, role_play
from tests.support.installation import Installation
from tests.support.researchers import Researcher
from tests.support.services import wait_for
from tests.support.studies import imported, pair_rows, signed_in_as, with_token, write_rows

in_database = pytest.mark.django_db(transaction=True)
DESIGN = ["--factors", "performance,race", "--group", "race", "--pair", "performance=high,low"]


@pytest.fixture
def study(tmp_path):
    return imported(tmp_path, pair_rows(5))


@pytest.fixture
def clock(monkeypatch):
    """Call it to move the database's clock on by so many seconds."""

    def move(seconds):
        earlier = database.now
        monkeypatch.setattr(database, "now", lambda: earlier() + seconds)

    return move


def lease():
    return queue.lease_one(queue.open_jobs())


def opening(study):
    return campaigns.open_campaign.request(study, NewCampaign.of(plan={"sample": 4}, invite=2))


@in_database
def test_a_request_comes_back_from_the_database_as_it_was_given(study):
    rubric = parse_document(role_play.RUBRIC, "rubric").data
    wanted = [
        (
            campaigns.open_campaign,
            "request",
            NewCampaign.of(plan={"ratings": 50}, rubric=rubric, label=["a, b"]),
        ),
        (
            judging.change_judges,
            "options",
            JudgeOptions.of(judge="a/b", parameters="seedless=3\na/b:effort=low"),
        ),
    ]
    for operation, name, options in wanted:
        stored_arguments = json.loads(operation.request(study, options).arguments)
        again = operation.arguments_from(stored_arguments)
        assert again == {"study": study, name: options}
        assert again[name].model_dump_json() == options.model_dump_json()
    with pytest.raises(TypeError, match="never a path"):
        imports.import_responses.request("sums", Path("rows.jsonl"), ResponsesImport.of())


@in_database
def test_a_runner_that_has_lost_its_lease_publishes_nothing(study, clock):
    queue.enqueue(opening(study), None)
    frozen = lease()
    assert lease() is None
    clock(queue.LEASE_SECONDS + 1)
    successor = lease()

    perform(frozen)
    assert not Campaign._base_manager.exists()
    perform(successor)
    assert queue.result_of(Job.objects.get())["campaign"] == Campaign.objects.get().pk


@in_database
def test_a_job_that_dies_each_time_is_given_up_with_a_cause(study):
    queue.enqueue(opening(study), None)
    for _ in range(queue.MOST_ATTEMPTS):
        queue.release(lease())
    assert lease() is None
    with pytest.raises(FoilError, match="started 3 times and never ended"):
        queue.result_of(Job.objects.get())


@in_database
def test_a_job_is_done_with_the_rights_that_its_user_has_by_then(study):
    user = User.objects.create(username="ben", role="admin")
    queue.enqueue(opening(study), user)
    User.objects.update(role="researcher")
    perform(lease())
    with pytest.raises(FoilError, match="not been shared"):
        queue.result_of(Job.objects.get())


@in_database
def test_a_call_that_is_sent_again_with_its_key_acts_once_and_no_job_holds_a_link(study):
    api = with_token("ada", "admin")
    sent = {
        "path": "/api/studies/sums/campaigns",
        "data": {"invite": 2},
        "content_type": "application/json",
    }
    first = api.post(**sent, headers={"Idempotency-Key": "one"}).json()
    again = api.post(**sent, headers={"Idempotency-Key": "one"}).json()

    assert (len(first["invitations"]), again["invitations"]) == (2, [])
    assert again["campaign"] == Campaign.objects.get().pk and Rater.objects.count() == 2
    assert Client().get(first["invitations"][0]).status_code == 302
    assert "/join/" not in str(list(Job.objects.values()))


@in_database
def test_jobs_and_files_expire_but_an_upload_waits_for_its_job(study, tmp_path, clock):
    queue.enqueue(downloads.table_file.request(study, "items", ExportOptions.of()), None)
    perform(lease())
    with write_rows(tmp_path / "more.jsonl", pair_rows(6)).open("rb") as file:
        upload = files.store_upload(file, None)
    queue.enqueue(
        imports.import_uploaded_responses.request("sums", upload, ResponsesImport.of()), None
    )

    clock(files.UPLOAD_KEPT_SECONDS + 1)
    upkeep.tidy(COMMAND_LINE)
    assert StoredFile.objects.get() == upload
    perform(lease())
    upkeep.tidy(COMMAND_LINE)
    assert Trial.objects.count() == 24 and not FileChunk.objects.exists()


@in_database
def test_a_file_of_several_chunks_is_read_whole_or_not_at_all(tmp_path):
    content = os.urandom(2_500_000)
    (tmp_path / "large").write_bytes(content)
    with (tmp_path / "large").open("rb") as file:
        upload = files.store_upload(file, None)
    assert b"".join(files.chunks_of(upload)) == content
    upload.chunks.filter(number=2).delete()
    with pytest.raises(files.FileIsGone):
        list(files.chunks_of(upload))


@in_database
def test_an_export_that_was_under_way_at_a_withdrawal_is_made_again(study):
    queue.enqueue(downloads.table_file.request(study, "items", ExportOptions.of()), None)
    from_before = lease()
    upkeep.purge_copies_of(study)
    perform(from_before)
    assert Job.objects.get(pk=from_before.pk).is_open and not StoredFile.objects.exists()


@in_database
def test_a_study_is_not_deleted_during_an_import_and_an_import_does_not_bring_it_back(
    study, tmp_path
):
    importing, may_end = threading.Event(), threading.Event()

    def import_slowly():
        with staged("sums"):
            importing.set()
            may_end.wait(60)
        connection.close()

    thread = threading.Thread(target=import_slowly)
    thread.start()
    importing.wait(60)
    upkeep.tidy(COMMAND_LINE)
    assert Stage.objects.exists()
    with pytest.raises(FoilError, match="is under way"):
        studies.delete_study(COMMAND_LINE, study, confirmed_name="sums", confirmed_ratings=0)
    may_end.set()
    thread.join()

    opened_earlier = Study.objects.get()
    studies.delete_study(COMMAND_LINE, study, confirmed_name="sums", confirmed_ratings=0)
    with pytest.raises(FoilError, match="has been deleted"), staged(opened_earlier):
        pass
    upkeep.clear_disk(COMMAND_LINE)
    assert not Study._base_manager.exists()


@in_database
def test_health_and_the_doctor_say_when_jobs_are_not_moving(study, clock):
    JobRunner.objects.create(name="site-1", beside_the_site=True, seen_at=database.now())
    queue.enqueue(opening(study), None)
    assert Client().get("/health/").status_code == 200

    clock(31)
    assert (
        Client().get("/health/").status_code == 503
        and Client().get("/health/site/").status_code == 200
    )
    problems = " ".join(line for _, is_ok, line in doctor.run_checks([]) if not is_ok)
    assert (
        "site-1 has fallen silent" in problems
        and "nothing is there to do them (Drawing the sample)" in problems
    )


@in_database
def test_only_its_own_user_can_watch_a_job(study):
    ada, ben = signed_in_as("ada", "admin"), signed_in_as("ben", "admin")
    ada.get("/studies/sums/data/items.csv")
    address = f"/jobs/{Job.objects.get().pk}/"
    assert (ada.get(address).status_code, ben.get(address).status_code) == (202, 404)


def test_a_restored_study_comes_back_paused(foil_on_each_database, tmp_path_factory, scripted):
    original = Installation(tmp_path_factory.mktemp("original"), forked=True)
    server = scripted(planted.script, latency=0.5)
    original.use(server)
    running = original.start("run", planted.write_study(original.folder, 100))
    wait_for(lambda: server.requests)
    original.kill(running)
    original.run("backup", "saved.gz")

    said = foil_on_each_database.run("restore", original.folder / "saved.gz").stdout
    assert "'sums' was running, and is now paused" in said
    assert foil_on_each_database.json("status", "sums")["state"] == "paused"


def test_a_slow_preview_leaves_the_page_at_its_own_address(foil):
    foil.run(
        "import",
        "responses",
        write_rows(foil.folder / "rows.jsonl", pair_rows(5)),
        "--study",
        "sums",
        *DESIGN,
    )
    item = foil.exported("sums", "items")[0]["item"]
    foil.serve()
    ada = Researcher(foil)
    runner = foil.job_runner()
    os.kill(runner, signal.SIGSTOP)
    scores = f"item,rater,score\n{item},scripted,2\n"
    waiting = ada.post("/studies/sums/data/", {"preview": 1}, files={"file": scores})
    assert waiting.status_code == 202 and "Waiting for its turn" in waiting.text

    # Another runner takes its place.
    os.kill(runner, signal.SIGKILL)
    preview = ada.in_the_end(waiting)
    assert preview.url == f"{foil.url}/studies/sums/data/" and "1 new human ratings" in preview.text
    assert foil.job_runner() != runner and requests.get(f"{foil.url}/health/").ok
    export = html.unescape(re.search(r'href="([^"]*items\.csv[^"]*)"', preview.text)[1])
    assert ada.in_the_end(ada.get(export)).text.startswith("item,")
    assert "1 new human ratings" not in ada.get("/studies/sums/data/").text


def test_a_job_whose_machine_freezes_is_taken_over(foil, database_url, tmp_path_factory):
    foil.env["DATABASE_URL"] = database_url
    frozen_site = foil.serve()
    ada = Researcher(foil)
    rows = write_rows(foil.folder / "rows.jsonl", pair_rows(4000)).read_bytes()
    with (
        ThreadPoolExecutor(1) as browser,
        closing(Installation(tmp_path_factory.mktemp("other"), forked=True)) as other,
    ):
        browser.submit(
            ada.post,
            "/import/",
            {"study": "sums", "factors": "performance,race"},
            files={"file": rows},
        )
        wait_for(lambda: foil.sql("SELECT COUNT(*) FROM foil_generation_trial") != [(0,)])
        os.killpg(frozen_site.pid, signal.SIGSTOP)
        try:
            other.env["DATABASE_URL"] = foil.env["DATABASE_URL"]
            other.serve()
            imports_done = (
                "SELECT attempts FROM foil_site_job WHERE state = 'done' AND operation LIKE "
                "'imports.%'"
            )
            assert wait_for(
                lambda: foil.sql(imports_done), what="the other site to do the import"
            ) == [(2,)]
        finally:
            os.killpg(frozen_site.pid, signal.SIGCONT)
    assert other.json("status", "sums")["trials"]["done"] == 16_000
    assert foil.sql("SELECT COUNT(*) FROM foil_generation_trial") == [(16_000,)]


def test_an_import_that_loses_its_lock_and_is_swept_adds_nothing_afterwards(foil, database_url):
    foil.env["DATABASE_URL"] = database_url
    foil.run(
        "import",
        "responses",
        write_rows(foil.folder / "few.jsonl", pair_rows(2)),
        "--study",
        "sums",
        *DESIGN,
    )
    write_rows(foil.folder / "many.jsonl", pair_rows(4000))
    importing = foil.start("import", "responses", "many.jsonl", "--study", "sums", *DESIGN)
    wait_for(lambda: foil.sql("SELECT COUNT(*) FROM foil_generation_trial") != [(8,)])
    in_this_database = "database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    foil.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND "
        f"{in_this_database}"
    )

    foil.run("import", "responses", "few.jsonl", "--study", "sums", *DESIGN)
    assert importing.wait(100) != 0
    assert "Nothing was stored" in importing.output()
    assert foil.sql("SELECT COUNT(*) FROM foil_generation_trial") == [(8,)]


@in_database
def test_a_page_that_met_a_full_disk_is_tried_afresh(study, monkeypatch):
    def fill_the_disk(text):
        raise OSError(errno.ENOSPC, "No space left on device")

    admin = signed_in_as("ada", "admin")
    with monkeypatch.context() as patch:
        patch.setattr(progress, "listeners", [fill_the_disk])
        page = admin.get("/studies/sums/report/").text
    assert "No space left" in page
    # The message is shown in words, and not in the form in which it is stored.
    assert "x00message" not in page
    assert admin.get("/studies/sums/report/").status_code == 200


@in_database
def test_a_page_that_was_made_during_a_change_is_out_of_date_after_it(study):
    with staged(study):
        during = fingerprint(study, {})
    assert fingerprint(study, {}) != during


def test_of_the_files_in_its_home_foil_deletes_only_those_that_the_last_release_kept(foil):
    home = foil.folder / "home"
    former = [
        home / "cache/3-20260101120000123456/page",
        home / f"previews/1-{'a' * 32}-file",
        home / "jobs/all/1/job",
    ]
    owners = [home / "cache/2024-05-run/notes", home / "previews/my-file", home / "jobs/cluster.sh"]
    for path in (*former, *owners):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    foil.run("status")
    assert [path for path in (*former, *owners) if path.exists()] == owners


@in_database
def test_a_key_that_comes_with_another_request_is_refused(tmp_path):
    api = with_token("ada", "admin")

    def send(pairs, **fields):
        with write_rows(tmp_path / "rows.jsonl", pair_rows(pairs)).open("rb") as file:
            form = {"file": file, "factors": "performance,race", **fields}
            return api.post("/api/studies/sums/responses", form, headers={"Idempotency-Key": "one"})

    assert send(2, dry_run=True).json() == send(2, dry_run=True).json()
    for other in (send(2), send(3, dry_run=True)):
        assert other.status_code == 400 and "a different request" in other.json()["detail"]


@in_database
def test_the_doctor_says_when_an_erasure_waits_for_a_reader(study, clock):
    job = queue.enqueue(upkeep.clear_disk.request(), None)
    Job.objects.filter(pk=job.pk).update(progress=upgrades.WAITING_FOR_READERS)
    assert doctor.stalls() == []
    clock(31)
    assert "Erased data is still on the disk" in " ".join(doctor.stalls())


def test_a_job_that_freezes_while_it_writes_is_killed_and_done_again(foil):
    foil.serve()
    ada = Researcher(foil)
    runner = foil.job_runner()
    rows = write_rows(foil.folder / "rows.jsonl", pair_rows(6000)).read_bytes()

    def freeze_while_it_writes():
        job_process = int(Path(f"/proc/{runner}/task/{runner}/children").read_text().split()[0])
        os.kill(job_process, signal.SIGSTOP)
        with closing(
            sqlite.driver.connect(foil.folder / "home/foil.sqlite3", timeout=0.5)
        ) as other_writer:
            try:
                other_writer.execute("BEGIN IMMEDIATE")
            except sqlite.driver.OperationalError:
                return True
        os.kill(job_process, signal.SIGCONT)
        return False

    with ThreadPoolExecutor(1) as browser:
        browser.submit(
            ada.post,
            "/import/",
            {"study": "sums", "factors": "performance,race"},
            files={"file": rows},
        )
        wait_for(lambda: foil.sql("SELECT COUNT(*) FROM foil_generation_trial") != [(0,)])
        wait_for(freeze_while_it_writes, what="the job to hold the write lock")
        imports_done = (
            "SELECT attempts FROM foil_site_job WHERE state = 'done' AND operation LIKE 'imports.%'"
        )
        assert wait_for(lambda: foil.sql(imports_done), what="the job to be done again") == [(2,)]
    assert foil.sql("SELECT COUNT(*) FROM foil_generation_trial") == [(24_000,)]
