"""10,000 API calls at 50 ms, 32 at once, stored and graded.

The baseline is a bare loop over the SDK, which stores nothing.
"""

import asyncio

import openai

from benchmarks.common import DATABASES, Targets, seconds_for
from benchmarks.harness import ServerProcess, count_rows, installation, measured
from tests.support import planted

CALLS = 10_000
AT_ONCE = 32


async def bare_loop(url):
    """Make the calls with the SDK alone."""
    client = openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=0)
    numbers = iter(range(CALLS))

    async def call_until_none_is_left():
        for number in numbers:
            message = {"role": "user", "content": f"What is {number} plus 1000?"}
            await client.chat.completions.create(model="m", messages=[message])

    await asyncio.gather(*(call_until_none_is_left() for _ in range(AT_ONCE)))
    await client.close()


def calls_a_second(server, database):
    """Return the rate at which `foil run` makes the calls."""
    with installation(database) as foil:
        foil.use(server)
        study = planted.write_study(foil.folder, CALLS // 4, planted.NO_JUDGE)
        cost = measured(foil, "run", study, "--concurrency", AT_ONCE)
        assert count_rows(foil, "foil_generation_grade") == CALLS
    return CALLS / cost.seconds


def main():
    """Compare Foil on each database with the bare loop."""
    targets = Targets()
    with ServerProcess(planted.writer, 0.05) as server:
        baseline = CALLS / seconds_for(asyncio.run, bare_loop(server.url))
        print(f"bare SDK loop: {baseline:.0f} calls/s")
        for database in DATABASES:
            rate = calls_a_second(server, database)
            name = f"foil run on {database}, {rate:.0f} calls/s, over the baseline"
            targets.check(name, rate / baseline, least=0.85)
    targets.finish()


if __name__ == "__main__":
    main()
