"""Every operation is all or nothing, and safe to repeat, wherever it is killed.

The operations come from the registry, so a new one is tried here as soon as it is written.
"""

import importlib
import inspect
import os
import pkgutil
import random
import shutil
from contextlib import closing

import pytest

from persona_core import sqlite
from persona_site import operations
from persona_site.operations.registry import Effect, every_operation
from tests.support import killing, planted, services
from tests.support.batch_server import BatchServer

SAMPLES = [
    (name, number)
    for name, found in every_operation().items()
    for number in range(len(found.samples))
]
# The database can change only at a commit.
# This many of those are tried, and two other steps beside them.
MOST_COMMITS = int(os.environ.get("FOIL_KILL_POINTS", 8))

# These take an actor, but change nothing by themselves, or only pass a request on to an operation.
NOT_OPERATIONS = {
    "actors": "open_study",
    "campaigns": "add_links draft_campaign open_or_extend",
    "exports": "export_frame export_table",
    "gate": "admit callable_models judge_what_was_added start",
    "imports": "store_responses",
    "judging": "apply_to_judges",
    "raters": "submissions",
    "results": "calibrate earlier_study export_report scores_for",
    "rubrics": "find_rubric",
    "sources": "prepare",
    "studies": "plan_study steer",
}


@pytest.fixture(scope="module")
def provider():
    def script(asked):
        return planted.script(asked) if "plus 1000" in asked.text or asked.pair else "Answer: 5"

    with closing(BatchServer(script)) as server:
        yield server


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def bench(request, provider, migrated_home):
    environment = {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "sk-scripted-secret"}
    if request.param == "postgresql":
        migrated = request.getfixturevalue("migrated_database")
        environment["DATABASE_URL"] = request.getfixturevalue("postgres").new_database(migrated)
    folder = services.new_folder("foil-bench-")
    request.addfinalizer(lambda: shutil.rmtree(folder))
    with closing(killing.Bench(folder, migrated_home, environment)) as started:
        yield started


def test_whatever_an_actor_can_do_is_a_registered_operation_with_a_sample():
    unregistered = {}
    for found in pkgutil.iter_modules(operations.__path__):
        module = importlib.import_module(f"{operations.__name__}.{found.name}")
        names = [
            name
            for name, function in inspect.getmembers(module, inspect.isfunction)
            if function.__module__ == module.__name__
            and not name.startswith("_")
            and "actor" in inspect.signature(function).parameters
        ]
        if names:
            unregistered[found.name] = " ".join(names)
    assert unregistered == NOT_OPERATIONS
    assert all(found.samples for found in every_operation().values())


def differences(first, second, but=()):
    places = {*first, *second}
    return {
        place: (first.get(place, "absent"), second.get(place, "absent"))
        for place in places
        if place not in first
        or place not in second
        or (place not in but and first[place] != second[place])
    }


def without_the_log(rows):
    return {place: value for place, value in rows.items() if place[0] not in ("Event", "log")}


def kill_points(steps, operation):
    dice = random.Random(operation.name)
    commits = [place for place, is_durable in enumerate(steps) if is_durable]
    # A kill just before or just after the last write is the likeliest to lose or to double
    # something.
    last = [*commits[-2:], *(place - 1 for place in commits[-1:])]
    if operation.effect is Effect.READS:
        return sorted(set(last[-2:]) - {-1})
    earlier = dice.sample(commits[:-2], min(len(commits[:-2]), MOST_COMMITS - 2))
    return sorted({*last, *earlier, *dice.sample(range(len(steps)), min(len(steps), 2))} - {-1})


class Undisturbed:
    """What a sample does when nothing stops it.

    It is run twice, with other ids the second time. Whatever then differs is a time, a secret or
    an id, and is left out of comparisons.
    """

    def __init__(self, bench, provider, name, number, look):
        installation = every_operation()[name].samples[number].installation
        bench.call(killing.reset, installation)
        self.seen_before = bench.call(look)
        sent_before = len(provider.submitted)
        outcome = bench.call(killing.attempt, name, number)
        assert outcome["error"] is None
        self.steps = outcome["steps"]
        self.is_a_job = outcome["is_a_job"]
        self.calls_sent = len(provider.submitted) - sent_before
        self.seen = bench.call(look)
        self.rows = bench.call(killing.stored_rows)

        bench.call(killing.reset, installation, 100)
        bench.call(killing.attempt, name, number)
        changing = differences(self.seen, bench.call(look))
        changing |= differences(self.rows, bench.call(killing.stored_rows))
        assert not [place for place, values in changing.items() if "absent" in values]
        self.by_chance = set(changing)


def way_to_look(operation, installation):
    """Return the function whose result must be all or nothing after a kill."""
    if operation.effect is Effect.STAGES or installation == "last release":
        # Staged rows may be left behind, if nobody sees them. An old database has other tables.
        return killing.what_users_see
    if operation.effect is Effect.WRITES:
        return killing.stored_rows
    return dict


@pytest.mark.parametrize(("name", "number"), SAMPLES)
def test_an_operation_that_is_killed_and_repeated_ends_as_an_undisturbed_one(
    bench, provider, name, number
):
    operation = every_operation()[name]
    installation = operation.samples[number].installation
    look = way_to_look(operation, installation)
    expected = Undisturbed(bench, provider, name, number, look)
    # A command that is typed twice is in the log twice, and so is an export that is made twice.
    logs_once = expected.is_a_job and operation.effect in (Effect.WRITES, Effect.STAGES)
    comparable = dict if logs_once else without_the_log

    for point in kill_points(expected.steps, operation):
        bench.call(killing.reset, installation)
        sent_before = len(provider.submitted)
        bench.call(killing.attempt, name, number, point)

        seen = bench.call(look)
        if seen != expected.seen_before:
            unfinished = differences(expected.seen, seen, expected.by_chance)
            assert unfinished == {}, f"half done after step {point}"

        bench.call(killing.attempt, name, number, None, 1)
        rows = comparable(bench.call(killing.stored_rows))
        assert differences(comparable(expected.rows), rows, expected.by_chance) == {}, (
            f"repeated after step {point}"
        )
        assert len(provider.submitted) - sent_before == expected.calls_sent

        for copy in bench.home.glob("before-upgrade-*"):
            with closing(sqlite.driver.connect(f"file:{copy}?immutable=1", uri=True)) as old:
                applied = old.execute(
                    "SELECT app, name FROM django_migrations ORDER BY app, name"
                ).fetchall()
            assert killing.leaves({"migrations": applied}) == expected.seen_before
