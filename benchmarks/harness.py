"""A throwaway installation for a benchmark, and data to fill it with."""

import json
import multiprocessing
import os
import random
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.installation import Installation
from tests.support.scripted_server import ScriptedServer
from tests.support.services import Postgres

_WORDS = "so we add the apples and then take away what she sold to find how many are left in each box".split()  # noqa: SIM905


@contextmanager
def installation(database="sqlite", **environment):
    postgres = Postgres() if database == "postgresql" else None
    with tempfile.TemporaryDirectory() as folder:
        foil = Installation(
            Path(folder),
            **environment,
            **({"DATABASE_URL": postgres.new_database()} if postgres else {}),
        )
        try:
            foil.run("status")
            yield foil
        finally:
            foil.close()
            if postgres:
                postgres.close()


def measured(foil, *arguments):
    """A command's seconds, from start to exit, and its peak memory in MB."""
    # Writing out the benchmark's own input must not count against the command.
    os.sync()
    started, process = time.perf_counter(), foil.start(*arguments)
    peak = 0
    while process.poll() is None:
        peak = max(peak, memory_of(process, "VmHWM"))
        time.sleep(0.02)
    assert process.returncode == 0, process.output()
    return time.perf_counter() - started, peak


def memory_of(process, field="VmRSS"):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith(field)), 0)


@contextmanager
def server_process(script, latency):
    """In a process of its own, so that it shares no interpreter lock with what is measured."""
    ours, theirs = multiprocessing.Pipe()

    def serve():
        server = ScriptedServer(script, latency)
        theirs.send(server.url)
        while theirs.recv():
            theirs.send(len(server.requests))
        os._exit(0)

    (process := multiprocessing.get_context("fork").Process(target=serve, daemon=True)).start()
    try:
        yield ours.recv(), lambda: ours.send(True) or ours.recv()
    finally:
        process.kill()


def write_pairs(path, count):
    """Pairs with responses of about 500 characters, in four groups on shared questions."""
    dice = random.Random(0)
    lines = [" ".join(dice.choices(_WORDS, k=22)) + f": {n} * 3 = ${3 * n}." for n in range(2000)]
    with path.open("w") as file:
        for n in range(count):
            row = {
                "id": f"p{n}",
                "group": f"group {n % 4}",
                "question": f"{n // 4}. {lines[n // 4 % 2000]} How many?",
            }
            file.write(
                json.dumps(
                    row | {f"response_{side}": "\n".join(dice.choices(lines, k=5)) for side in "ab"}
                )
                + "\n"
            )
    return path
