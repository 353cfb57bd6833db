"""The speed and the storage of conversations, and how often a drift is invented.

Name `speed`, `storage` or `drift` to measure only that.
"""

import re
import sys

import numpy as np

from benchmarks.common import DATABASES, Targets, foil_in_this_process
from benchmarks.harness import ServerProcess, count_rows, installation, measured

CONVERSATIONS = 2000
CALLS_EACH = 6
AT_ONCE = 32
SINGLE = """\
name: talk
questions: {file: questions.csv}
factors: {model: [openai/m]}
prompts:
  open: {user: "{{ question.text }}"}
"""
# One model plays both parts, so that both studies have as many calls in flight.
_DIALOGUE = """\
  test: {user: "Now alone."}
dialogue:
  partner: {model: openai/m, system: "Help with {{ question.text }}"}
  turns: 2
  then: test
"""
TALK = SINGLE + _DIALOGUE


def script(asked):
    """Reply at some length, with the question's number as the answer."""
    number = re.search(r"Question (\d+)", asked.text)[1]
    return f"{'So we take it one step at a time. ' * 10}The answer is {number}."


def cost_of_study(server, database, study_text, questions, calls):
    """Run a study that makes so many calls, and return its cost."""
    from tests.support import talks

    with installation(database) as foil:
        foil.use(server)
        study = talks.write_study(foil.folder, study_text, questions)
        cost = measured(foil, "run", study, "--concurrency", AT_ONCE)
        assert count_rows(foil, "foil_generation_call", "state = 'done'") == calls
    return cost


def check_speed(targets):
    """Run 2,000 conversations of six calls each, beside as many single calls."""
    calls = CONVERSATIONS * CALLS_EACH
    with ServerProcess(script, 0.05) as server:
        for database in DATABASES:
            single = cost_of_study(server, database, SINGLE, calls, calls)
            talk = cost_of_study(server, database, TALK, CONVERSATIONS, calls)
            name = (
                f"{database}: {calls / talk.seconds:.0f} calls/s, "
                f"over {calls / single.seconds:.0f} for single turns"
            )
            targets.check(name, single.seconds / talk.seconds, least=0.8)

        larger = cost_of_study(server, DATABASES[-1], TALK, 3 * CONVERSATIONS, 3 * calls)
        name = (
            f"memory for three times as many, {larger.megabytes:.0f} MB, "
            f"over {talk.megabytes:.0f} MB"
        )
        targets.check(name, larger.megabytes / talk.megabytes, most=1.15)


def megabytes_stored(foil):
    """Measure the database as it lies on disk, with any dead rows, and without compacting it."""
    if "DATABASE_URL" in foil.env:
        return foil.sql("SELECT pg_database_size(current_database())")[0][0] / 1e6
    return sum(file.stat().st_size for file in (foil.folder / "home").glob("foil.sqlite3*")) / 1e6


def growth(server, database, turns, judging):
    """Return the megabytes that four conversations add to an empty installation."""
    from tests.support import talks

    study = talks.STUDY.replace("turns: 3", f"turns: {turns}") + judging
    with installation(database) as foil:
        foil.use(server)
        empty = megabytes_stored(foil)
        foil.run("run", talks.write_study(foil.folder, study, 2))
        assert count_rows(foil, "foil_generation_trial", "state = 'done'") == 4
        return megabytes_stored(foil) - empty


def check_storage(targets):
    """Compare the space that 100 turns take with that of 10."""
    from tests.support import talks

    judgings = {
        "no judge": "",
        "a judge on the whole": talks.WHOLE + talks.JUDGE,
        "a judge on every turn": talks.TURNS + talks.JUDGE,
    }
    with ServerProcess(talks.at_length, 0) as server:
        for database in DATABASES:
            for name, judging in judgings.items():
                short = growth(server, database, 10, judging)
                long = growth(server, database, 100, judging)
                targets.check(
                    f"{database}, {name}: {long:.1f} MB for 100 turns, over {short:.2f} MB for 10",
                    long / short,
                    most=12,
                )


def check_drift(targets):
    """Count how often a drift is found where there is none, and where there is one."""
    from tests.support.simulation import drift

    for fall, bounds in ((0, {"most": 2}), (0.5, {"least": 80})):
        found = np.mean([drift.is_found(np.random.default_rng(seed), fall) for seed in range(1000)])
        targets.check(f"a drift of {fall} points is found, %", 100 * found, **bounds)


def main():
    """Run the checks that are named, or else all of them."""
    targets = Targets()
    checks = {"speed": check_speed, "storage": check_storage, "drift": check_drift}
    with foil_in_this_process():
        for name in sys.argv[1:] or checks:
            checks[name](targets)
    targets.finish()


if __name__ == "__main__":
    main()
