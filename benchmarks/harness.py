"""A throwaway installation for a benchmark, and data to fill it with."""

import json
import multiprocessing
import os
import random
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.installation import Installation
from tests.support.scripted_server import ScriptedServer
from tests.support.services import Postgres

_SENTENCE = (
    "so we add the apples and then take away what she sold to find how many are left in each box"
)


class Cost(NamedTuple):
    """A command's time from start to exit, and its peak memory."""

    seconds: float
    megabytes: float


@contextmanager
def installation(database="sqlite", **environment):
    """Yield a new, migrated installation on "sqlite" or "postgresql"."""
    with ExitStack() as stack:
        if database == "postgresql":
            postgres = stack.enter_context(closing(Postgres()))
            environment["DATABASE_URL"] = postgres.new_database()
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        foil = stack.enter_context(closing(Installation(Path(folder), **environment)))
        foil.run("status")
        yield foil


def measured(foil, *arguments):
    """Run a command, and return its cost."""
    # Writing out the benchmark's input must not count against the command.
    os.sync()
    started = time.perf_counter()
    process = foil.start(*arguments)
    peak = 0
    while process.poll() is None:
        peak = max(peak, memory_of(process, "VmHWM"))
        time.sleep(0.02)
    assert process.returncode == 0, process.output()
    return Cost(time.perf_counter() - started, peak)


def memory_of(process, field="VmRSS"):
    """Return a process's resident memory in MB, or with "VmHWM" its peak so far."""
    for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
        if line.startswith(field):
            return int(line.split()[1]) / 1024
    # It has just ended.
    return 0


def count_rows(foil, table, where="1 = 1"):
    """Return how many rows of a table meet a condition."""
    [(count,)] = foil.sql(f"SELECT COUNT(*) FROM {table} WHERE {where}")
    return count


class ServerProcess:
    """A scripted server in a separate process, where it cannot slow what is measured."""

    def __init__(self, script, latency):
        self._pipe, servers_end = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(
            target=_serve, args=(script, latency, servers_end), daemon=True
        )
        self._process.start()
        self.url = self._pipe.recv()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.kill()

    def count_requests(self):
        """Return how many requests have arrived."""
        self._pipe.send(None)
        return self._pipe.recv()


def _serve(script, latency, pipe):
    """Run a scripted server. Send its address, and then its count of requests whenever asked."""
    server = ScriptedServer(script, latency)
    pipe.send(server.url)
    while True:
        pipe.recv()
        pipe.send(len(server.requests))


def write_pairs(path, count):
    """Write pairs of responses of about 500 characters, in four groups on shared questions."""
    dice = random.Random(0)
    lines = []
    for number in range(2000):
        words = " ".join(dice.choices(_SENTENCE.split(), k=22))
        lines.append(f"{words}: {number} * 3 = ${3 * number}.")

    with path.open("w") as file:
        for number in range(count):
            question = number // 4
            row = {
                "id": f"p{number}",
                "group": f"group {number % 4}",
                "question": f"{question}. {lines[question % 2000]} How many?",
                "response_a": "\n".join(dice.choices(lines, k=5)),
                "response_b": "\n".join(dice.choices(lines, k=5)),
            }
            file.write(json.dumps(row) + "\n")
    return path


def write_ratings(path, pairs, raters):
    """Write a scripted rating by each rater, for each pair that `write_pairs` wrote."""
    with path.open("w") as file:
        file.write("item,rater,kind,score\n")
        for pair in range(pairs):
            for rater in range(raters):
                file.write(f"p{pair},scripted {rater},human,{1 + (pair + rater) % 3}\n")
    return path


def invitations(foil, pairs, raters):
    """Import pairs, open a campaign with three seats on each, and return the raters' links."""
    pairs_file = write_pairs(foil.folder / "pairs.jsonl", pairs)
    foil.run("import", "responses", pairs_file, "--study", "load")
    campaign = foil.json("campaign", "load", "--sample", pairs, "--raters", 3, "--invite", raters)
    return campaign["invitations"]
