"""Running a model's code under bubblewrap.

The code gets no network, none of the user's files, one process and little time.
"""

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
from typing import NamedTuple

from persona_core.errors import FoilError

CPU_SECONDS = 10
_WALL_SECONDS = 4 * CPU_SECONDS
_MEMORY_BYTES = 2**30
_SCRATCH_BYTES = 2**24
# What runs inside the sandbox.
_RUNNER = """
import json, os, resource, sys
code, tests, status_of_a_pass, cpu_seconds, memory_bytes = json.load(sys.stdin)
resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))
resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
names = {"__name__": "solution"}
exec(code, names)
exec(tests, names)
os._exit(status_of_a_pass)
"""


class _Architecture(NamedTuple):
    """How the kernel names a processor, and the system calls that start a process or a thread."""

    audit_number: int
    forking_calls: tuple[int, ...]


_ARCHITECTURES = {
    "x86_64": _Architecture(0xC000003E, (56, 57, 58, 435)),
    "aarch64": _Architecture(0xC00000B7, (220, 435)),
}

# The instructions of a seccomp filter, and what it can read and return.
_LOAD = 0x20
_JUMP_IF_EQUAL = 0x15
_JUMP_IF_AT_LEAST = 0x35
_RETURN = 0x06
_CALL_OFFSET = 0
_ARCHITECTURE_OFFSET = 4
_ALLOW = 0x7FFF0000
_REFUSE = 0x00050001
# From here up, the x32 interface offers the same calls under other numbers.
_FIRST_X32_CALL = 0x40000000


class _Run(NamedTuple):
    """Whether a program passed its tests, and what it wrote to standard error."""

    passed: bool
    errors: str


def passes(code: str, tests: str) -> bool:
    """Tell whether a program passes its tests."""
    require_sandbox()
    return _run(code, tests).passed


def require_sandbox() -> None:
    """Refuse to go on if the sandbox cannot start, since every program would be marked wrong."""
    problem = sandbox_problem()
    if problem:
        raise FoilError(f"Programs cannot be graded here: {problem}.")


@cache
def sandbox_problem() -> str | None:
    """Try the sandbox on an empty program, and return why it does not work, or else None."""
    opening = "its tests run only in a sandbox, and"
    if not shutil.which("bwrap") or platform.machine() not in _ARCHITECTURES:
        return f"{opening} that needs Linux and the package bubblewrap"

    trial = _run("", "", stderr=subprocess.PIPE)
    if trial.passed:
        return None

    message = " ".join(trial.errors.split())[:200] or "no message"
    problem = f"{opening} bubblewrap failed with “{message}”"
    if "--size" in trial.errors:
        problem += " (it needs version 0.7 or later)"
    elif "ermission" in trial.errors or "permitted" in trial.errors:
        problem += (
            " (user namespaces must be allowed; on Ubuntu 24.04, by an AppArmor profile for bwrap)"
        )
    return problem


def _run(code: str, tests: str, stderr: int = subprocess.DEVNULL) -> _Run:
    """Run a program and then its tests in the sandbox."""
    # The program cannot guess this, so it does not pass by merely exiting.
    status_of_a_pass = 32 + secrets.randbelow(88)
    job = json.dumps([code, tests, status_of_a_pass, CPU_SECONDS, _MEMORY_BYTES])

    # Bubblewrap reads the filter from a file descriptor.
    filter_reader, filter_writer = os.pipe()
    os.write(filter_writer, _filter_against_forking())
    os.close(filter_writer)
    try:
        process = subprocess.run(
            _command(filter_reader),
            input=job.encode(),
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            pass_fds=[filter_reader],
            timeout=_WALL_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return _Run(passed=False, errors="it did not end")
    finally:
        os.close(filter_reader)

    errors = (process.stderr or b"").decode(errors="replace")
    return _Run(passed=process.returncode == status_of_a_pass, errors=errors)


def _command(filter_descriptor: int) -> list[str]:
    """Return the command that starts Python with its libraries and nothing else in sight."""
    python = str(Path(sys.executable).resolve())
    python_libraries = str(Path(sys.base_prefix).resolve() / "lib")

    command = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--clearenv"]
    command += ["--cap-drop", "ALL"]
    for path in ("/usr/lib", "/usr/lib64", "/lib", "/lib64", python, python_libraries):
        command += ["--ro-bind-try", path, path]
    command += ["--size", str(_SCRATCH_BYTES), "--tmpfs", "/tmp", "--chdir", "/tmp"]
    command += ["--remount-ro", "/"]
    command += ["--seccomp", str(filter_descriptor)]
    command += ["--setenv", "LD_LIBRARY_PATH", python_libraries]
    command += [python, "-I", "-S", "-c", _RUNNER]
    return command


def _filter_against_forking() -> bytes:
    """Return a seccomp filter that refuses to start a process or a thread.

    The limits on time and memory are per process, so there must be only one.
    """
    architecture = _ARCHITECTURES[platform.machine()]
    calls = architecture.forking_calls
    # Each is an instruction, how many to skip if it holds, how many if not, and its operand.
    # Every jump lands on the last, which refuses.
    instructions = [
        (_LOAD, 0, 0, _ARCHITECTURE_OFFSET),
        (_JUMP_IF_EQUAL, 0, len(calls) + 3, architecture.audit_number),
        (_LOAD, 0, 0, _CALL_OFFSET),
        (_JUMP_IF_AT_LEAST, len(calls) + 1, 0, _FIRST_X32_CALL),
    ]
    for index, call in enumerate(calls):
        instructions.append((_JUMP_IF_EQUAL, len(calls) - index, 0, call))
    instructions.append((_RETURN, 0, 0, _ALLOW))
    instructions.append((_RETURN, 0, 0, _REFUSE))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in instructions)
