"""The stock server with stalled clients, slow work, restarts and a pooler."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psutil
import pytest
import requests

from tests.support import services
from tests.support.raters import ScriptedRater
from tests.support.researchers import Researcher, stalled_upload
from tests.support.services import wait_for
from tests.support.studies import pair_rows, write_rows

DESIGN = ["--factors", "performance,race", "--group", "race", "--pair", "performance=high,low"]
FORM = {"study": "late", "factors": "performance,race", "pair": "performance=high,low"}


def with_a_campaign(foil, rows):
    foil.run(
        "import",
        "responses",
        write_rows(foil.folder / "rows.jsonl", rows),
        "--study",
        "sums",
        *DESIGN,
    )
    return foil.json("campaign", "sums", "--sample", 20)["invitations"]


def test_stalled_uploads_and_downloads_hold_up_nobody(foil):
    links = with_a_campaign(
        foil, ({**row, "response": f"{row['response']}{' x' * 100_000}"} for row in pair_rows(20))
    )
    foil.serve()
    cookies = "; ".join(map("=".join, Researcher(foil).session.cookies.items()))
    with ExitStack() as held:
        for _ in range(50):
            held.enter_context(stalled_upload(foil))
        for _ in range(25):
            reader = held.enter_context(socket.create_connection(("127.0.0.1", foil.port)))
            asked = (
                "GET /studies/sums/data/responses.csv HTTP/1.1\r\nHost: 127.0.0.1\r\n"
                f"Cookie: {cookies}\r\n\r\n"
            )
            reader.sendall(asked.encode())
            assert reader.recv(12) == b"HTTP/1.1 200"
        ScriptedRater(links[0]).rate(2)
        assert requests.get(f"{foil.url}/health/").ok
    assert foil.sql("SELECT COUNT(*) FROM foil_annotation_rating") == [(1,)]


def test_dead_processes_are_replaced_and_no_stalled_client_keeps_the_site_from_stopping(foil):
    site = foil.serve()
    supervisor = psutil.Process(site.pid)
    # Four serve pages, one runs jobs, and one makes the calls.
    wait_for(lambda: len(supervisor.children()) == 6)
    killed = set(supervisor.children())
    for process in killed:
        process.kill()
    wait_for(lambda: len(set(supervisor.children()) - killed) == 6)
    with stalled_upload(foil):
        assert requests.get(f"{foil.url}/health/site/", timeout=60).ok
        site.send_signal(signal.SIGINT)
        assert site.wait(60) == 0
    assert "Traceback" not in site.output()


def test_a_page_is_built_once_and_the_last_one_is_shown_meanwhile(foil):
    rater = with_a_campaign(foil, pair_rows(10))[0]
    foil.serve()
    page = "/studies/sums/calibration/"
    ada, rater = Researcher(foil), ScriptedRater(rater)
    assert "0 ratings of 0 items" in ada.in_the_end(ada.get(page)).text
    rater.rate(2)
    os.kill(runner := foil.job_runner(), signal.SIGSTOP)
    for _ in range(2):
        shown = ada.get(page).text
        assert (
            "seconds old, and newer ones are being worked out" in shown
            and "0 ratings of 0 items" in shown
        )
    assert foil.sql("SELECT COUNT(*) FROM foil_site_job WHERE state = 'open'") == [(1,)]
    os.kill(runner, signal.SIGCONT)
    fresh = ada.get(f"{page}?wait=1").text
    assert "1 rating of 1 item" in fresh and "being worked out" not in fresh


def test_an_import_survives_a_kill_and_a_deletion_frees_the_name(foil_on_each_database):
    site = (foil := foil_on_each_database).serve()
    ada, rows = Researcher(foil), write_rows(foil.folder / "rows.jsonl", pair_rows(2500))
    os.kill(runner := foil.job_runner(), signal.SIGSTOP)
    waiting = ada.post("/import/", FORM, files={"file": rows.read_bytes()})
    assert waiting.status_code == 202 and "Importing responses" in waiting.text
    assert requests.get(waiting.url).url.startswith(f"{foil.url}/sign-in/")
    os.kill(runner, signal.SIGCONT)
    wait_for(lambda: foil.sql("SELECT COUNT(*) FROM foil_generation_trial") != [(0,)])
    foil.kill(site)
    foil.serve()
    assert "10,000 new responses" in ada.in_the_end(waiting).text
    assert foil.sql("SELECT COUNT(*) FROM foil_generation_item") == [(5000,)]
    assert foil.sql("SELECT COUNT(*) FROM foil_site_job WHERE request LIKE '%late%'") == [(0,)]
    assert (
        "late" not in ada.post("/studies/late/delete/", {"name": "late"}).text.partition("<main")[2]
    )
    wait_for(lambda: foil.sql("SELECT COUNT(*) FROM foil_generation_study") == [(0,)])


def test_every_page_of_a_rated_study_opens_on_postgresql(foil, database_url):
    foil.env["DATABASE_URL"] = database_url
    links = with_a_campaign(foil, pair_rows(10))
    foil.serve()
    for score, link in enumerate(links[:2], 1):
        ScriptedRater(link).rate_all(lambda shown, score=score: score)
    ada, campaign = (
        Researcher(foil),
        ("", "preview/", "disagreements/", "pay/", "raters/1/withdrawal/"),
    )
    pages = [
        "",
        "responses/",
        "responses/1/",
        "responses/doubtful/",
        "items/",
        "items/1/",
        "calibration/",
        "report/",
    ]
    pages += [
        "data/",
        "edit/",
        "delete/",
        "campaigns/",
        *(f"campaigns/1/{page}" for page in campaign),
    ]
    assert {
        page: ada.get(f"/studies/sums/{page}?wait=1").status_code for page in pages
    } == dict.fromkeys(pages, 200)


def test_the_site_says_that_postgresql_is_down_and_recovers_at_once(foil):
    with closing(services.Postgres()) as postgres:
        foil.env["DATABASE_URL"] = postgres.new_database()
        foil.serve()
        ada = Researcher(foil)
        assert {ada.get("/people/").status_code for _ in range(20)} == {200}
        postgres.crash()
        assert {ada.get(path).status_code for path in ("/people/", "/", "/health/") * 2} == {503}
        postgres.start()
        assert {ada.get("/people/").status_code for _ in range(20)} == {200}


@pytest.fixture
def pooler(postgres):
    with closing(services.PgBouncer(postgres)) as started:
        yield started


def test_everything_works_behind_pgbouncer(foil, database_url, pooler):
    foil.env["DATABASE_URL"] = pooler.before(database_url)
    links = with_a_campaign(foil, pair_rows(200))
    foil.serve()
    with ThreadPoolExecutor(len(links)) as pool:
        list(pool.map(lambda link: ScriptedRater(link).rate_all(lambda shown: 2), links))
    assert (
        len(foil.exported("sums", "ratings"))
        == foil.sql("SELECT COUNT(*) FROM foil_annotation_seat")[0][0]
        > 0
    )
    assert len(foil.exported("sums", "responses")) == foil.json("report", "sums")["replies"] == 800
    foil.run("backup", "saved.gz")
    assert foil.sql(
        "SELECT COUNT(*) FROM pg_locks JOIN pg_database d ON database = d.oid AND datname = "
        "current_database() WHERE "
        "locktype = 'advisory'"
    ) == [(0,)]
