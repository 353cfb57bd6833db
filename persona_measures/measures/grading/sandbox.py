"""Running a model's code under bubblewrap: no network, none of the user's files, one process, little time."""

import json
import os
import platform
import secrets
import shutil
import struct
import subprocess
import sys
from functools import cache
from pathlib import Path

from persona_core.errors import FoilError

CPU_SECONDS = 10
_WALL_SECONDS = 4 * CPU_SECONDS
_MEMORY_BYTES = 2**30
# By architecture: its audit number, and the system calls that start a process or a thread.
_FORKS = {"x86_64": (0xC000003E, (56, 57, 58, 435)), "aarch64": (0xC00000B7, (220, 435))}
_RUNNER = """
import json, os, resource, sys
code, tests, passed, cpu, memory = json.load(sys.stdin)
for limit, most in ((resource.RLIMIT_CPU, cpu), (resource.RLIMIT_AS, memory), (resource.RLIMIT_CORE, 0)):
    resource.setrlimit(limit, (most, most))
names = {"__name__": "solution"}
exec(code, names)
exec(tests, names)
os._exit(passed)
"""


def passes(code: str, tests: str) -> bool:
    require_sandbox()
    return _run(code, tests)[0]


def require_sandbox() -> None:
    """A sandbox that cannot start would otherwise mark every program wrong."""
    if problem := sandbox_problem():
        raise FoilError(f"Programs cannot be graded here: {problem}.")


@cache
def sandbox_problem() -> str | None:
    opening = "its tests run only in a sandbox, and"
    if not shutil.which("bwrap") or platform.machine() not in _FORKS:
        return f"{opening} that needs Linux and the package bubblewrap"
    works, said = _run("", "", errors=subprocess.PIPE)
    if works:
        return None
    cure = ""
    if "--size" in said:
        cure = " (it needs version 0.7 or later)"
    elif "ermission" in said or "permitted" in said:
        cure = (
            " (user namespaces must be allowed; on Ubuntu 24.04, by an AppArmor profile for bwrap)"
        )
    return (
        f"{opening} bubblewrap failed with “{' '.join(said.split())[:200] or 'no message'}”{cure}"
    )


def _run(code: str, tests: str, errors: int = subprocess.DEVNULL) -> tuple[bool, str]:
    # Not 0, or a program that merely exits would pass.
    passed, python = 32 + secrets.randbelow(88), Path(sys.executable).resolve()
    readable = [
        "/usr/lib",
        "/usr/lib64",
        "/lib",
        "/lib64",
        python,
        Path(sys.base_prefix).resolve() / "lib",
    ]
    rules, writer = os.pipe()
    os.write(writer, _no_forking())
    os.close(writer)
    command = [
        *(
            "bwrap",
            "--unshare-all",
            "--die-with-parent",
            "--new-session",
            "--clearenv",
            "--cap-drop",
            "ALL",
        ),
        *(part for path in map(str, readable) for part in ("--ro-bind-try", path, path)),
        *(
            "--size",
            str(2**24),
            "--tmpfs",
            "/tmp",
            "--chdir",
            "/tmp",
            "--remount-ro",
            "/",
            "--seccomp",
            str(rules),
        ),
        *("--setenv", "LD_LIBRARY_PATH", str(readable[-1]), str(python), "-I", "-S", "-c", _RUNNER),
    ]
    job = json.dumps([code, tests, passed, CPU_SECONDS, _MEMORY_BYTES]).encode()
    try:
        done = subprocess.run(
            command,
            input=job,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            pass_fds=[rules],
            timeout=_WALL_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return False, "it did not end"
    finally:
        os.close(rules)
    return done.returncode == passed, (done.stderr or b"").decode(errors="replace")


def _no_forking() -> bytes:
    """A seccomp filter. The limits on time and memory are per process, so there must be only one."""
    architecture, calls = _FORKS[platform.machine()]
    load, if_equal, if_at_least, give, allow, refuse = (
        0x20,
        0x15,
        0x35,
        0x06,
        0x7FFF0000,
        0x00050001,
    )
    steps = [(load, 0, 0, 4), (if_equal, 0, len(calls) + 3, architecture), (load, 0, 0, 0)]
    steps += [(if_at_least, len(calls) + 1, 0, 0x40000000)]
    steps += [(if_equal, len(calls) - index, 0, call) for index, call in enumerate(calls)]
    return b"".join(
        struct.pack("HBBI", *step) for step in [*steps, (give, 0, 0, allow), (give, 0, 0, refuse)]
    )
