"""Scripted raters on the stock server while other work goes on, and beside the earlier releases.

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

from benchmarks.common import DATABASES, Targets, seconds_for
from benchmarks.harness import (
    count_rows,
    installation,
    invitations,
    measured,
    write_pairs,
    write_ratings,
)
from benchmarks.rating_load import p95, rate, seconds_to_rate_together
from tests.support.raters import ScriptedRater, hidden_fields
from tests.support.researchers import Researcher, stalled_upload

FIRST_RELEASE = "8a74a14"
LAST_RELEASE = "6370c5f"
# The last release serves its site with this, and Foil no longer installs it.
LAST_RELEASES_SERVER = "waitress==3.0.2"
# A machine's speed drifts by a tenth within seconds, so the releases run side by side and take
# many short turns.
ROUNDS = 24
RATERS = 8
RATINGS_A_TURN = 25


@contextmanager
def source_of(commit):
    """Yield a folder that holds the code of a commit, and the server that it may need."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit])
        subprocess.run(["tar", "-xC", folder], input=archive, check=True)
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder]
        subprocess.run([*install, LAST_RELEASES_SERVER], check=True)
        yield folder


def ratings_a_second(database, environments):
    """Return the rate of eight raters on an installation for each environment."""
    with ExitStack() as stack:
        installations = []
        teams = []
        for environment in environments:
            foil = stack.enter_context(installation(database, **environment))
            links = invitations(foil, 10_000, RATERS)
            foil.serve()
            team = [ScriptedRater(link) for link in links]
            # The first turn warms the site up, and does not count.
            seconds_to_rate_together(team, RATINGS_A_TURN)
            installations.append(foil)
            teams.append(team)

        totals = [0.0] * len(teams)
        for _ in range(ROUNDS):
            for index, team in enumerate(teams):
                totals[index] += seconds_to_rate_together(team, RATINGS_A_TURN)

        for foil in installations:
            stored = count_rows(foil, "foil_annotation_rating")
            assert stored == RATERS * RATINGS_A_TURN * (ROUNDS + 1)
    return [RATERS * RATINGS_A_TURN * ROUNDS / seconds for seconds in totals]


def against_the_releases(targets, database):
    """Compare the ratings a second with those of the first and the last release."""
    with source_of(FIRST_RELEASE) as first, source_of(LAST_RELEASE) as last:
        environments = [{"PYTHONPATH": first}, {"PYTHONPATH": last}, {}]
        at_first, at_last, now = ratings_a_second(database, environments)
    for release, before, least in (("first", at_first, 1.5), ("last", at_last, 1)):
        name = f"{database}: {now:.0f} ratings a second, over the {release} release's {before:.0f}"
        targets.check(name, now / before, least=least)


def arrive(link):
    """Go from a link through consent and the guidelines to the first item.

    The client is light enough to leave the cores to the server.
    """
    connection = HTTPConnection(urlsplit(link).netloc)
    path = urlsplit(link).path
    form = None
    cookies = {}
    while True:
        headers = {
            "Cookie": "; ".join(cookies.values()),
            "Content-Type": "application/x-www-form-urlencoded",
        }
        connection.request("POST" if form else "GET", path, form, headers)
        response = connection.getresponse()
        page = response.read().decode()
        for cookie in response.headers.get_all("Set-Cookie", ()):
            cookies[cookie.partition("=")[0]] = cookie.partition(";")[0]

        if response.status == 302:
            path = response.headers["Location"]
            form = None
        elif 'name="step"' in page:
            form = urlencode(hidden_fields(page) | {"agree": "on"})
        else:
            assert 'name="score"' in page
            return


def slowest_arrival(database, **environment):
    """Return the seconds that the slowest of 200 raters takes, when all arrive at once."""
    with installation(database, **environment) as foil:
        links = invitations(foil, 10_000, 200)
        foil.serve()
        # The site's worker is still starting.
        time.sleep(5)
        with ThreadPoolExecutor(200) as pool:
            return max(pool.map(lambda link: seconds_for(arrive, link), links))


def crowd(targets, database):
    """Check how soon a crowd gets in, beside the last release."""
    with source_of(LAST_RELEASE) as last:
        before = slowest_arrival(database, PYTHONPATH=last)
    now = slowest_arrival(database)
    name = f"{database}: slowest of 200 from link to first item (last release: {before:.1f}), s"
    targets.check(name, now, most=5)


@contextmanager
def repeating(actions, pause):
    """Call each action over and over, in a thread for each, until the block ends."""
    ended = threading.Event()

    def repeat(action):
        while not ended.wait(pause):
            action()

    with ThreadPoolExecutor(len(actions)) as pool:
        futures = [pool.submit(repeat, action) for action in actions]
        try:
            yield
        finally:
            ended.set()
        for future in futures:
            future.result()


@contextmanager
def rating_meanwhile(raters):
    """Keep the raters at work during a block. Yields the list of their waits, in milliseconds."""
    waits = []
    actions = [lambda rater=rater: waits.extend(rate(rater, 1)) for rater in raters]
    with repeating(actions, pause=0.1):
        yield waits


def reloading_calibration(researcher, site):
    """Keep a researcher reloading the calibration page during a block."""
    started = time.monotonic()

    def reload():
        # Another width is another page, as a new rating would make it.
        width = 0.3 + (time.monotonic() - started) // 15 / 100
        response = researcher.get(f"/studies/rated/calibration/?width={width}")
        assert response.ok, f"{response.status_code} {response.text[-600:]} {site.output()}"

    return repeating([reload], pause=1)


def delete_the_passing_study(foil, researcher):
    """Delete the study called "passing" on the site, and wait until its rows are gone."""
    deadline = time.monotonic() + 900
    researcher.post("/studies/passing/delete/", {"name": "passing"})
    while count_rows(foil, "foil_generation_study") > 2:
        assert time.monotonic() < deadline
        time.sleep(0.5)


def disturbed(targets, database):
    """Check raters' waits during stalled uploads, page builds, an import and a deletion."""
    with installation(database) as foil, ExitStack() as stack:
        links = invitations(foil, 10_000, 4)
        large_file = write_pairs(foil.folder / "large.jsonl", 100_000)
        ratings_file = write_ratings(foil.folder / "ratings.csv", 100_000, 3)
        foil.run("import", "responses", large_file, "--study", "rated")
        foil.run("import", "ratings", ratings_file, "--study", "rated")
        site = foil.serve()
        researcher = Researcher(foil)
        raters = [ScriptedRater(link) for link in links]

        with rating_meanwhile(raters) as alone:
            time.sleep(20)

        for _ in range(50):
            stack.enter_context(stalled_upload(foil))
        with reloading_calibration(researcher, site), rating_meanwhile(raters) as waits:
            with large_file.open("rb") as file:
                response = researcher.post("/import/", {"study": "passing"}, files={"file": file})
            assert "/studies/passing/" in researcher.in_the_end(response).url
            seconds = seconds_for(delete_the_passing_study, foil, researcher)
        name = (
            f"{database}: p95 of {p95(waits):.0f} ms (slowest {max(waits):.0f}), "
            f"over {p95(alone):.0f} ms alone"
        )
        targets.check(name, p95(waits) / p95(alone), most=5)
        print(f"       deleting 100,000 pairs meanwhile took {seconds:.0f} s")

        foil.kill(site)
        foil.run("import", "responses", large_file, "--study", "passing")
        foil.serve()
        # With no rater in the last two minutes, a deletion need not pause for other writers.
        (foil.folder / "home/foil.sqlite3.queue").write_bytes(b"")
        seconds = seconds_for(delete_the_passing_study, foil, researcher)
        targets.check(f"{database}: deleting 100,000 pairs, s", seconds, most=30)


def memory(targets, database):
    """Check the memory that exports and a backup take when the replies are very long."""
    with installation(database) as foil:
        with (foil.folder / "long.jsonl").open("w") as file:
            for number in range(2000):
                row = {"id": f"p{number}", "question": f"Question {number}?"}
                for side in "ab":
                    row[f"response_{side}"] = f"{side}{number} so we add. " * (100_000 // 17)
                file.write(json.dumps(row) + "\n")
        foil.run("import", "responses", "long.jsonl", "--study", "long")

        commands = (
            ("export", "long", "--out", "out", "--format", "csv"),
            ("export", "long", "--out", "out", "--format", "parquet"),
            ("backup", "b.gz"),
        )
        for command in commands:
            name = f"{database}: {command[0]} ({command[-1]}) of 2,000 pairs of 100 KB replies, MB"
            targets.check(name, measured(foil, *command).megabytes, most=300)


def main(*names):
    """Run the parts that are named, or else all of them, on each database."""
    targets = Targets()
    parts = {"crowd": crowd, "rate": against_the_releases, "disturbed": disturbed, "memory": memory}
    for name in names or parts:
        for database in DATABASES:
            parts[name](targets, database)
    targets.finish()


if __name__ == "__main__":
    main(*sys.argv[1:])
