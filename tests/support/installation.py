"""A Foil installation of its own, driven through the `foil` command as a user would."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import psycopg
import requests

from persona_core import sqlite
from tests.support.forking import ForkedFoil
from tests.support.services import free_port, wait_for

PASSWORD = "a long enough password"
_COMMAND = "persona_site"
_ROOT = Path(__file__).resolve().parents[2]


def _rows_of(cursor):
    return cursor.fetchall() if cursor.description else None


class Installation:
    def __init__(self, folder, *, forked=False, **environment):
        self.forked = forked
        self._connections = {}
        self.folder, self.port, self._processes = folder, free_port(), []
        self.url = f"http://127.0.0.1:{self.port}"
        own = ("DATABASE_URL", "REDIS_URL", "DJANGO_SETTINGS_MODULE")
        self.env = {
            k: v
            for k, v in os.environ.items()
            if k not in own and not k.endswith(("_API_KEY", "_BASE_URL"))
        }
        self.env |= {
            "FOIL_HOME": str(folder / "home"),
            "FOIL_URL": self.url,
            "PYTHONPATH": str(_ROOT),
            **environment,
        }

    def use(self, server):
        self.env |= {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "sk-scripted-secret"}

    def run(self, *arguments, fails=False):
        with tempfile.TemporaryDirectory() as folder:
            outputs = [Path(folder) / name for name in ("stdout", "stderr")]
            code = self._started(arguments, *outputs).wait(400)
            done = subprocess.CompletedProcess(
                arguments, code, *(path.read_text() for path in outputs)
            )
        assert bool(done.returncode) == fails and "Traceback" not in done.stderr, (
            done.stdout + done.stderr
        )
        return done

    def json(self, *arguments):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads(self.run(*arguments, "--json").stdout, parse_constant=refuse)

    def start(self, *arguments, module=_COMMAND, **environment):
        """Start a command, or run another module, with these variables as well."""
        log = self.folder / f"process-{len(self._processes)}.log"
        process = self._started(arguments, log, log, module, environment)
        process.output = log.read_text
        return process

    def serve(self):
        process = self.start("serve", "--port", self.port)
        wait_for(lambda: "Foil is at" in process.output() or process.poll(), what="the site")
        assert requests.get(f"{self.url}/health/").ok, process.output()
        if found := re.search(r"\S+/welcome/\S+", process.output()):
            self.first_admin_link = found[0]
        return process

    def job_runner(self):
        """The process id of the site's newest job runner."""
        names = wait_for(
            lambda: self.sql(
                "SELECT name FROM foil_site_jobrunner WHERE beside_the_site ORDER BY id"
            )
        )
        return int(names[-1][0].rpartition("-")[2])

    def kill(self, process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        if process.poll() is None:
            # It has not made its own group yet.
            with suppress(ProcessLookupError):
                process.send_signal(signal.SIGKILL)
        process.wait()

    def sql(self, query):
        url = self.env.get("DATABASE_URL")
        if url:
            return _rows_of(self._on_postgresql(url, query))
        with closing(sqlite.driver.connect(self.folder / "home/foil.sqlite3", timeout=60)) as db:
            rows = _rows_of(db.execute(query))
            db.commit()
            return rows

    def _on_postgresql(self, url, query):
        """Run a query on a kept connection, since tests poll and each new one is a process."""
        kept = self._connections.get(url)
        if kept:
            try:
                return kept.execute(query)
            except psycopg.OperationalError:
                # It is closed if the server has been restarted.
                if not kept.closed:
                    raise
        # PgBouncer keeps no prepared statement.
        self._connections[url] = psycopg.connect(url, autocommit=True, prepare_threshold=None)
        return self._connections[url].execute(query)

    def exported(self, study, table, *options):
        self.run("export", study, "--format", "jsonl", "--out", "exported", *options)
        return [
            json.loads(line)
            for line in (self.folder / f"exported/{table}.jsonl").read_text().splitlines()
        ]

    def close(self):
        for connection in self._connections.values():
            connection.close()
        for process in self._processes:
            if process.poll() is None or hasattr(process, "output"):
                self.kill(process)

    def _started(self, arguments, stdout, stderr, module=_COMMAND, environment=None):
        env = self.env | (environment or {})
        arguments = [str(argument) for argument in arguments]
        with stdout.open("a") as out, stderr.open("a") as err:
            if self.forked and env["PYTHONPATH"] == str(_ROOT):
                process = ForkedFoil(module, arguments, env, self.folder, stdout, stderr)
            else:
                command = [sys.executable, "-m", module, *arguments]
                process = subprocess.Popen(
                    command,
                    env=env,
                    cwd=self.folder,
                    stdout=out,
                    stderr=err,
                    start_new_session=True,
                )
        self._processes.append(process)
        return process
