"""A study of 14 million trials: the time to its first call, and its memory as it runs."""

import time

from benchmarks.common import Targets
from benchmarks.harness import ServerProcess, installation, memory_of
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


def wait_for_calls(server, count):
    """Wait until the server has had so many requests."""
    wait_for(lambda: server.count_requests() >= count, 600)


def main():
    """Start the study, and watch its first 20,000 calls."""
    targets = Targets()
    with ServerProcess(planted.writer, 0.05) as server, installation() as foil:
        foil.use(server)
        study = planted.write_study(foil.folder, 2410, STUDY)
        print(f"{foil.json('plan', study)['trials']:,} trials")

        started = time.perf_counter()
        running = foil.start("run", study, "--concurrency", 4)
        wait_for_calls(server, 1)
        targets.check("seconds to the first call", time.perf_counter() - started, most=5)
        for count in (5000, 20_000):
            wait_for_calls(server, count)
            targets.check(f"MB after {count:,} calls", memory_of(running), most=500)
    targets.finish()


if __name__ == "__main__":
    main()
