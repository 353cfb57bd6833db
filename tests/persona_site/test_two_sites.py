"""A whole study on two sites with separate homes, which share PostgreSQL, Redis and Celery workers.

Every request goes to the other site than the last one. The judge and the raters are scripts.
"""

import io
import itertools
import os
import re
import signal
import zipfile
from contextlib import closing

import pandas as pd
import pytest
import requests

from tests.support import planted
from tests.support.installation import Installation
from tests.support.raters import ScriptedRater, hidden_fields, responses_on
from tests.support.researchers import Researcher
from tests.support.services import wait_for
from tests.support.studies import pair_rows, write_rows

QUESTIONS = 150
DESIGN = {
    "study": "sums",
    "factors": "performance,race",
    "group": "race",
    "pair": "performance=high,low",
}


class Roaming(Researcher):
    """A researcher behind a load balancer that keeps no visitor on one site."""

    def __init__(self, sites):
        self._urls = itertools.cycle(site.url for site in sites)
        super().__init__(sites[0])

    def get(self, path, **options):
        reply = super().get(path, **options)
        self.url = next(self._urls)
        return reply


@pytest.fixture
def machines(tmp_path, postgres, redis, scripted):
    server = scripted(planted.script, latency=0.1)
    shared = {"DATABASE_URL": postgres.new_database(), "REDIS_URL": redis.url}
    installations = []
    for name in ("site a", "site b", "worker a", "worker b"):
        (tmp_path / name).mkdir()
        installations.append(Installation(tmp_path / name, forked=True, **shared))
        installations[-1].use(server)
    yield installations
    for installation in installations:
        installation.close()


def test_a_whole_study_while_each_process_is_killed_once(machines):
    site_a, site_b, worker_a, worker_b = machines
    serving = {site: site.serve() for site in (site_a, site_b)}
    ada = Roaming([site_b, site_a])
    working = {worker: worker.start("worker") for worker in (worker_a, worker_b)}

    def kill_and_restart(machine):
        if machine in serving:
            machine.kill(serving[machine])
            serving[machine] = machine.serve()
        else:
            machine.kill(working[machine])
            working[machine] = machine.start("worker")

    # With both sites' runners frozen, a Celery worker does the import.
    rows = write_rows(site_a.folder / "rows.jsonl", pair_rows(QUESTIONS)).read_bytes()
    preview = ada.in_the_end(ada.post("/import/", DESIGN | {"preview": 1}, files={"file": rows}))
    site_runners = "SELECT name FROM foil_site_jobrunner WHERE beside_the_site"
    wait_for(lambda: len(site_a.sql(site_runners)) == 2)
    runners = [int(name.rpartition("-")[2]) for (name,) in site_a.sql(site_runners)]
    for runner in runners:
        os.kill(runner, signal.SIGSTOP)
    importing = ada.post("/import/", DESIGN | hidden_fields(preview.text))
    assert f"{4 * QUESTIONS} new responses" in ada.in_the_end(importing).text
    for runner in runners:
        os.kill(runner, signal.SIGKILL)
    kill_and_restart(site_a)

    ada.post("/system/", {"action": "allow", "model": "openai/judge"})
    token = hidden_fields(ada.get("/studies/sums/data/").text)
    judging = {
        "action": "add",
        "model": "openai/judge",
        "csrfmiddlewaretoken": token["csrfmiddlewaretoken"],
    }
    ada.in_the_end(ada.session.post(f"{ada.url}/studies/sums/calibration/act/", judging))
    scored = "SELECT COUNT(*) FROM foil_judges_verdict WHERE state = 'scored'"
    wait_for(lambda: site_a.sql(scored)[0][0] > 0, what="the first verdicts")
    kill_and_restart(worker_a)

    form = {
        "sample": 40,
        "raters": 2,
        "invite": 2,
        "rubric": "degree-of-contrast",
        "consent": "Yes?",
        "warning": "Mind.",
    }
    opened = ada.in_the_end(ada.post("/studies/sums/campaigns/", form))
    raters = [ScriptedRater(link) for link in re.findall(r"http\S+/join/[\w-]+/", opened.text)]
    assert len(raters) == 2
    for count in range(40):
        if count == 10:
            kill_and_restart(site_b)
        if count == 20:
            kill_and_restart(worker_b)
        for rater in raters:
            rater.url = re.sub(r"http://[^/]+", (site_a, site_b)[count % 2].url, rater.url)
            rater.session.close()
            rater.rate(planted.true_contrast(responses_on(rater.page)))

    wait_for(
        lambda: site_a.sql("SELECT state FROM foil_generation_study") == [("finished",)],
        150,
        "the judge",
    )
    assert site_a.sql(scored) == [(4 * QUESTIONS,)]
    assert "80 ratings of 40 items" in ada.get("/studies/sums/calibration/?wait=1").text
    chart = re.search(r'src="([^"]+\.svg)"', ada.get("/studies/sums/report/?wait=1").text)[1]
    assert [ada.get(chart).headers["Content-Type"] for _ in range(2)] == ["image/svg+xml"] * 2

    with closing(
        zipfile.ZipFile(io.BytesIO(ada.in_the_end(ada.get("/studies/sums/release.zip")).content))
    ) as release:
        sizes = [
            len(pd.read_parquet(release.open(f"sums/{name}.parquet")))
            for name in ("responses", "ratings")
        ]
    assert sizes == [4 * QUESTIONS, 80]
    wait_for(
        lambda: all(requests.get(f"{site.url}/health/").ok for site in serving),
        what="both sites to be well",
    )
