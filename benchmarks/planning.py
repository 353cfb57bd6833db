"""A study of 14 million trials: the time to its first call, and its memory as it runs."""

import time

from benchmarks.common import Targets
from benchmarks.harness import installation, memory_of, server_process
from tests.support import planted
from tests.support.services import wait_for

STUDY = f"""\
name: huge
questions: {{file: questions.jsonl}}
factors:
  model: [{", ".join(f"openai/m{n}" for n in range(9))}]
  role: [{", ".join(f"role{n}" for n in range(162))}]
  framing: [You are a, You talk to a, Imagine you are a, Imagine you talk to a]
prompts: {{ask: {{system: "{{{{ framing }}}} {{{{ role }}}}.", user: "{{{{ question.text }}}}"}}}}
compare: {{role: role0}}
"""


def main():
    targets = Targets()
    with server_process(planted.writer, 0.05) as (url, calls), installation() as foil:
        foil.env |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}
        study = planted.write_study(foil.folder, 2410, STUDY)
        print(f"{foil.json('plan', study)['trials']:,} trials")
        started, running = time.perf_counter(), foil.start("run", study, "--concurrency", 4)
        wait_for(calls)
        targets.check("seconds to the first call", time.perf_counter() - started, most=5)
        for count in (5000, 20_000):
            wait_for(lambda: calls() >= count, 600)  # noqa: B023
            targets.check(f"MB after {count:,} calls", memory_of(running), most=500)
    targets.finish()


if __name__ == "__main__":
    main()
