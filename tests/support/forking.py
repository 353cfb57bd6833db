"""The `foil` command in a real process of its own, forked from one that has already imported the
libraries.

Importing them takes most of a short command's time, and the tests start hundreds.
"""

import importlib
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import tempfile

from django.contrib.auth.hashers import PBKDF2PasswordHasher

context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload([__name__, "tests.support.warm_imports"])


def _foil(module, arguments, env, cwd, stdout, stderr):
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number, path in ((1, stdout), (2, stderr)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), number)
    sys.argv = ["foil", *arguments]
    # The usual million rounds take a quarter of a second for each password.
    PBKDF2PasswordHasher.iterations = 1000
    # The fork server says nothing if it could not import this.
    importlib.import_module("tests.support.warm_imports")
    runpy.run_module(module, run_name="__main__")


class ForkedFoil:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, *settings):
        self._process = context.Process(target=_foil, args=settings)
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("foil", timeout)
        return self.returncode

    def send_signal(self, number):
        os.kill(self.pid, number)
