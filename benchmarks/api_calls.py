"""10,000 API calls at 50 ms, 32 at once, stored and graded, beside a bare SDK loop that stores nothing."""

import asyncio

import openai

from benchmarks.common import Targets, timed
from benchmarks.harness import installation, measured, server_process
from tests.support import planted

CALLS, AT_ONCE = 10_000, 32


async def bare_loop(url):
    client, numbers = (
        openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=0),
        iter(range(CALLS)),
    )

    async def lane():
        for n in numbers:
            await client.chat.completions.create(
                model="m", messages=[{"role": "user", "content": f"What is {n} plus 1000?"}]
            )

    await asyncio.gather(*(lane() for _ in range(AT_ONCE)))
    await client.close()


def main():
    targets = Targets()
    with server_process(planted.writer, 0.05) as (url, _):
        baseline = CALLS / timed(lambda: asyncio.run(bare_loop(url)))[0]
        print(f"bare SDK loop: {baseline:.0f} calls/s")
        for database in ("sqlite", "postgresql"):
            with installation(database) as foil:
                foil.env |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}
                study = planted.write_study(foil.folder, CALLS // 4, planted.NO_JUDGE)
                rate = CALLS / measured(foil, "run", study, "--concurrency", AT_ONCE)[0]
                assert foil.sql("SELECT COUNT(*) FROM foil_generation_grade") == [(CALLS,)]
                targets.check(
                    f"foil run on {database}, {rate:.0f} calls/s, over the baseline",
                    rate / baseline,
                    least=0.85,
                )
    targets.finish()


if __name__ == "__main__":
    main()
