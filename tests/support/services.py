"""Throwaway copies of PostgreSQL and Redis, and a way to find Chromium."""

import os
import pwd
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
import pytest


def unavailable(reason):
    """Skip the test, or fail it if FOIL_REQUIRE_ALL says that everything must be there."""
    if os.environ.get("FOIL_REQUIRE_ALL"):
        pytest.fail(reason)
    pytest.skip(reason)


def missing(what):
    unavailable(f"{what} is not installed")


def program(*names):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    search = os.pathsep.join([os.environ["PATH"], *map(str, debian), "/usr/sbin"])
    return next(filter(None, (shutil.which(name, path=search) for name in names)), None) or missing(
        names[0]
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=90, what="the condition"):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.05)
    return value


def new_folder(prefix):
    """Make a temporary folder, in memory where there is ample room, since syncing costs nothing
    there.
    """
    memory = Path("/dev/shm")
    has_room = os.access(memory, os.W_OK) and shutil.disk_usage(memory).free > 6 * 2**30
    return Path(tempfile.mkdtemp(prefix=prefix, dir=memory if has_room else None))


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Postgres:
    def __init__(self):
        self._programs = Path(program("initdb")).resolve().parent
        self._folder = new_folder("foil-postgres-")
        self.port = free_port()
        # PostgreSQL refuses to run as root.
        self._user = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run(
            "initdb",
            "--username=foil",
            "--auth=trust",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",
        )
        self.start()

    def start(self):
        options = f"-p {self.port} -k {self._folder} -c listen_addresses=127.0.0.1"
        # These guard against a crash of the machine. A crash of the server still loses nothing.
        options += " -c fsync=off -c full_page_writes=off -c max_wal_size=128MB"
        self._run("pg_ctl", "start", "--wait", "-l", str(self._folder / "log"), "-o", options)

    def crash(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def close(self):
        self.crash()
        shutil.rmtree(self._folder)

    def new_database(self, like="template1"):
        """Make an empty database, or a copy of the one at `like`, and return its address."""
        name = f"foil_{secrets.token_hex(4)}"
        template = like.rpartition("/")[2]
        server = f"postgres://foil@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return f"{server}/{name}"

    def _run(self, name, *arguments):
        command = [self._programs / name, "-D", self._folder / "data", *arguments]
        subprocess.run(
            command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL
        )


class Redis:
    def __init__(self):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        command = [
            program("redis-server"),
            "--port",
            str(self.port),
            "--bind",
            "127.0.0.1",
            "--save",
            "",
        ]
        self._process = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, cwd=tempfile.gettempdir()
        )
        wait_for(lambda: is_listening(self.port), what="Redis")

    def close(self):
        self._process.kill()
        self._process.wait()


def launch_chromium(playwright):
    quiet = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    return playwright.chromium.launch(
        executable_path=program("chromium", "chromium-browser", "google-chrome"), args=quiet
    )


class PgBouncer:
    """In transaction mode, in front of a Postgres."""

    def __init__(self, postgres):
        self.port, self._behind, user = free_port(), postgres.port, postgres._user
        self._folder = Path(tempfile.mkdtemp(prefix="foil-pgbouncer-"))
        (self._folder / "settings.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=foil\n[pgbouncer]\n"
            "listen_addr = 127.0.0.1\n"
            f"listen_port = {self.port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\n"
            # Whatever is left in a session is then lost at once, and not only now and then.
            "server_reset_query_always = 1\n"
        )
        self._folder.chmod(0o755)
        command = [program("pgbouncer"), "--quiet", self._folder / "settings.ini"]
        self._process = subprocess.Popen(command, user=user, cwd=self._folder)
        wait_for(lambda: is_listening(self.port), what="PgBouncer")

    def before(self, url):
        return url.replace(f":{self._behind}/", f":{self.port}/")

    def close(self):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)
