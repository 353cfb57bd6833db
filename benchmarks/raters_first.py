"""Raters on the stock server while everything else goes on, and beside the earlier releases. The raters are scripts.

Name some of its parts (crowd, rate, disturbed, memory) to run only those.
"""

import json
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

from benchmarks.common import Targets, timed
from benchmarks.harness import installation, measured, write_pairs
from benchmarks.rating_load import p95, rate
from tests.support.raters import ScriptedRater, hidden_fields
from tests.support.researchers import Researcher, stalled_upload
from tests.support.services import wait_for

FIRST_RELEASE = "8a74a14"
LAST_RELEASE = "6370c5f"
# A machine's speed drifts by a tenth within seconds, so the releases run side by side and take many short turns.
ROUNDS = 24
RATINGS_A_TURN = 25


def invitations(foil, pairs, raters):
    foil.run(
        "import", "responses", write_pairs(foil.folder / "pairs.jsonl", pairs), "--study", "load"
    )
    return foil.json("campaign", "load", "--sample", pairs, "--raters", 3, "--invite", raters)[
        "invitations"
    ]


def ratings_a_second(database, environments):
    """Return the rate of eight raters on an installation for each environment."""
    with ExitStack() as held, ThreadPoolExecutor(8) as pool:

        def take_turn(raters):
            return timed(
                lambda: list(pool.map(lambda rater: rate(rater, RATINGS_A_TURN, []), raters))
            )[0]

        sites = []
        for environment in environments:
            foil = held.enter_context(installation(database, **environment))
            links = invitations(foil, 10_000, 8)
            foil.serve()
            raters = list(map(ScriptedRater, links))
            take_turn(raters)
            sites.append((foil, raters))

        rounds = [[take_turn(raters) for _, raters in sites] for _ in range(ROUNDS)]
        for foil, _ in sites:
            assert foil.sql("SELECT COUNT(*) FROM foil_annotation_rating") == [
                (8 * RATINGS_A_TURN * (ROUNDS + 1),)
            ]
    return [8 * RATINGS_A_TURN * ROUNDS / sum(seconds) for seconds in zip(*rounds, strict=True)]


@contextmanager
def source_of(commit):
    with tempfile.TemporaryDirectory() as folder:
        release = subprocess.check_output(["git", "archive", commit])
        subprocess.run(["tar", "-xC", folder], input=release, check=True)
        yield folder


def against_the_releases(targets, database):
    with source_of(FIRST_RELEASE) as first, source_of(LAST_RELEASE) as last:
        environments = [{"PYTHONPATH": first}, {"PYTHONPATH": last}, {}]
        at_first, at_last, now = ratings_a_second(database, environments)
    for release, before, least in (("first", at_first, 1.5), ("last", at_last, 1)):
        name = f"{database}: {now:.0f} ratings a second, over the {release} release's {before:.0f}"
        targets.check(name, now / before, least=least)


def arrive(link):
    """Through consent and the guidelines, with a client light enough to leave the cores to the server."""
    connection, path, form, cookies = (
        HTTPConnection(urlsplit(link).netloc),
        urlsplit(link).path,
        None,
        {},
    )
    while True:
        headers = {
            "Cookie": "; ".join(cookies.values()),
            "Content-Type": "application/x-www-form-urlencoded",
        }
        connection.request("POST" if form else "GET", path, form, headers)
        page, form = (reply := connection.getresponse()).read().decode(), None
        cookies |= {
            each.partition("=")[0]: each.partition(";")[0]
            for each in reply.headers.get_all("Set-Cookie", ())
        }
        if reply.status == 302:
            path = reply.headers["Location"]
        elif 'name="step"' in page:
            form = urlencode(hidden_fields(page) | {"agree": "on"})
        else:
            assert 'name="score"' in page
            return


def slowest_arrival(database, **environment):
    with installation(database, **environment) as foil:
        links = invitations(foil, 10_000, 200)
        foil.serve()
        # The site's own worker is still starting.
        time.sleep(5)
        with ThreadPoolExecutor(200) as pool:
            return max(pool.map(lambda link: timed(lambda: arrive(link))[0], links))


def crowd(targets, database):
    with source_of(LAST_RELEASE) as last:
        before = slowest_arrival(database, PYTHONPATH=last)
    now = slowest_arrival(database)
    targets.check(
        f"{database}: slowest of 200 from link to first item (last release: {before:.1f}), s",
        now,
        most=5,
    )


def rating_during(raters, work):
    times, done = [], threading.Event()

    def keep_rating(rater):
        while not done.wait(0.1):
            rate(rater, 1, times)

    with ThreadPoolExecutor(len(raters)) as pool:
        rating = [pool.submit(keep_rating, rater) for rater in raters]
        try:
            result = work()
        finally:
            done.set()
        for each in rating:
            each.result()
    return times, result


def disturbed(targets, database):
    with installation(database) as foil, ExitStack() as held:
        links, large = (
            invitations(foil, 10_000, 4),
            write_pairs(foil.folder / "large.jsonl", 100_000),
        )
        foil.run("import", "responses", large, "--study", "rated")
        with (foil.folder / "ratings.csv").open("w") as file:
            file.write("item,rater,kind,score\n")
            file.writelines(
                f"p{n},scripted {r},human,{1 + (n + r) % 3}\n"
                for n in range(100_000)
                for r in range(3)
            )
        foil.run("import", "ratings", "ratings.csv", "--study", "rated")
        site = foil.serve()
        ada, raters, ended = Researcher(foil), list(map(ScriptedRater, links)), threading.Event()

        def reload_calibration():
            reloads = 0
            while not ended.wait(1):
                # Another width is another page, as a new rating would make it.
                reply = ada.get(
                    f"/studies/rated/calibration/?width={0.3 + (reloads := reloads + 1) // 15 / 100}"
                )
                assert reply.ok, f"{reply.status_code} {reply.text[-600:]} {site.output()}"

        def import_and_delete():
            with large.open("rb") as file:
                sent = ada.post("/import/", {"study": "passing"}, files={"file": file})
            assert "/studies/passing/" in ada.in_the_end(sent).url
            began = time.perf_counter()
            ada.post("/studies/passing/delete/", {"name": "passing"})
            wait_for(
                lambda: (
                    time.sleep(0.5)
                    or foil.sql("SELECT COUNT(*) FROM foil_generation_study") == [(2,)]
                ),
                900,
            )
            return time.perf_counter() - began

        alone = rating_during(raters, lambda: time.sleep(20))[0]
        for _ in range(50):
            held.enter_context(stalled_upload(foil))
        with ThreadPoolExecutor(1) as pool:
            reloading = pool.submit(reload_calibration)
            try:
                times, seconds = rating_during(raters, import_and_delete)
            finally:
                ended.set()
            reloading.result()
        name = f"{database}: p95 of {p95(times):.0f} ms (slowest {max(times):.0f}), over {p95(alone):.0f} ms alone"
        targets.check(name, p95(times) / p95(alone), most=5)
        print(f"       deleting 100,000 pairs meanwhile took {seconds:.0f} s")
        foil.kill(site)
        foil.run("import", "responses", large, "--study", "passing")
        foil.serve()
        began = time.perf_counter()
        # With no rater in the last two minutes, it need not give way.
        (foil.folder / "home/foil.sqlite3.queue").write_bytes(b"")
        ada.post("/studies/passing/delete/", {"name": "passing"})
        wait_for(
            lambda: (
                time.sleep(0.5) or foil.sql("SELECT COUNT(*) FROM foil_generation_study") == [(2,)]
            ),
            900,
        )
        targets.check(
            f"{database}: deleting 100,000 pairs, s", time.perf_counter() - began, most=30
        )


def memory(targets, database):
    with installation(database) as foil:
        with (foil.folder / "long.jsonl").open("w") as file:
            for n in range(2000):
                replies = {
                    f"response_{side}": f"{side}{n} so we add. " * (100_000 // 17) for side in "ab"
                }
                file.write(
                    json.dumps({"id": f"p{n}", "question": f"Question {n}?", **replies}) + "\n"
                )
        foil.run("import", "responses", "long.jsonl", "--study", "long")
        for asked in (
            *(("export", "long", "--out", "out", "--format", f) for f in ("csv", "parquet")),
            ("backup", "b.gz"),
        ):
            name = f"{database}: {asked[0]} ({asked[-1]}) of 2,000 pairs of 100 KB replies, MB"
            targets.check(name, measured(foil, *asked)[1], most=300)


def main(*names):
    targets = Targets()
    parts = {"crowd": crowd, "rate": against_the_releases, "disturbed": disturbed, "memory": memory}
    for name in names or parts:
        for database in ("sqlite", "postgresql"):
            parts[name](targets, database)
    targets.finish()


if __name__ == "__main__":
    main(*sys.argv[1:])
