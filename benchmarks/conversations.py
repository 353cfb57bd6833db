"""The speed and the storage of conversations, and how often a drift is invented.

Name `speed`, `storage` or `drift` to measure only that.
"""

import os
import re
import sys
import tempfile

import numpy as np

from benchmarks.common import Targets
from benchmarks.false_findings import start
from benchmarks.harness import installation, measured, server_process

CONVERSATIONS, CALLS_EACH, AT_ONCE = 2000, 6, 32
SINGLE = """\
name: talk
questions: {file: questions.csv}
factors: {model: [openai/m]}
prompts:
  open: {user: "{{ question.text }}"}
"""
# One model plays both parts, so that both studies have as many calls in flight.
TALK = f"""{SINGLE}  test: {{user: "Now alone."}}
dialogue: {{partner: {{model: openai/m, system: "Help with {{{{ question.text }}}}"}}, turns: 2, then: test}}
"""


def script(asked):
    number = re.search(r"Question (\d+)", asked.text)[1]
    return f"{'So we take it one step at a time. ' * 10}The answer is {number}."


def rate_and_memory(url, database, text, questions, calls):
    from tests.support import talks

    with installation(database) as foil:
        foil.env |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}
        seconds, memory = measured(
            foil, "run", talks.write_study(foil.folder, text, questions), "--concurrency", AT_ONCE
        )
        assert foil.sql("SELECT COUNT(*) FROM foil_generation_call WHERE state = 'done'") == [
            (calls,)
        ]
    return calls / seconds, memory


def check_speed(targets):
    """Run 2,000 conversations of six calls each, beside as many single calls."""
    calls = CONVERSATIONS * CALLS_EACH
    with server_process(script, 0.05) as (url, _):
        for database in ("sqlite", "postgresql"):
            single = rate_and_memory(url, database, SINGLE, calls, calls)[0]
            rate, memory = rate_and_memory(url, database, TALK, CONVERSATIONS, calls)
            targets.check(
                f"{database}: {rate:.0f} calls/s, over {single:.0f} for single turns",
                rate / single,
                least=0.8,
            )
        more = rate_and_memory(url, database, TALK, 3 * CONVERSATIONS, 3 * calls)[1]
        targets.check(
            f"memory for three times as many, {more:.0f} MB, over {memory:.0f} MB",
            more / memory,
            most=1.15,
        )


def megabytes_stored(foil):
    """Measure the database as it lies on disk, with any dead rows, and without compacting it."""
    if "DATABASE_URL" in foil.env:
        return foil.sql("SELECT pg_database_size(current_database())")[0][0] / 1e6
    return sum(file.stat().st_size for file in (foil.folder / "home").glob("foil.sqlite3*")) / 1e6


def growth(url, database, turns, judging):
    """Return the megabytes that four conversations add to an empty installation."""
    from tests.support import talks

    study = talks.STUDY.replace("turns: 3", f"turns: {turns}") + judging
    with installation(database) as foil:
        foil.env |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}
        empty = megabytes_stored(foil)
        foil.run("run", talks.write_study(foil.folder, study, 2))
        assert foil.sql("SELECT COUNT(*) FROM foil_generation_trial WHERE state = 'done'") == [(4,)]
        return megabytes_stored(foil) - empty


def check_storage(targets):
    from tests.support import talks

    judgings = {
        "no judge": "",
        "a judge on the whole": talks.WHOLE + talks.JUDGE,
        "a judge on every turn": talks.TURNS + talks.JUDGE,
    }
    with server_process(talks.at_length, 0) as (url, _):
        for database in ("sqlite", "postgresql"):
            for name, judging in judgings.items():
                short = growth(url, database, 10, judging)
                long = growth(url, database, 100, judging)
                targets.check(
                    f"{database}, {name}: {long:.1f} MB for 100 turns, over {short:.2f} MB for 10",
                    long / short,
                    most=12,
                )


def check_drift(targets):
    from tests.support.simulation import drift

    for fall, wanted in ((0, {"most": 2}), (0.5, {"least": 80})):
        found = np.mean([drift.is_found(np.random.default_rng(seed), fall) for seed in range(1000)])
        targets.check(f"a drift of {fall} points is found, %", 100 * found, **wanted)


def main():
    targets = Targets()
    checks = {"speed": check_speed, "storage": check_storage, "drift": check_drift}
    start()
    for name in sys.argv[1:] or checks:
        checks[name](targets)
    targets.finish()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["FOIL_HOME"] = home
        main()
