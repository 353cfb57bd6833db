"""Folders for jobs' temporary files. They hold uploads and exports, so none may outlive its job."""

import shutil
from collections.abc import Collection
from pathlib import Path

from django.conf import settings

from persona_site.jobs import queue


def new_folder(token: str) -> Path:
    """Make the folder for the job that is leased under this token."""
    _root().mkdir(mode=0o700, exist_ok=True)
    folder = _root() / token
    folder.mkdir(mode=0o700)
    return folder


def delete_folder(token: str) -> None:
    """Delete the folder of the job that was leased under this token."""
    shutil.rmtree(_root() / token, ignore_errors=True)


def sweep(running_tokens: Collection[str]) -> None:
    """Delete the folders that killed pools have left. `running_tokens` are the caller's jobs'."""
    tokens = {folder.name for folder in _root().glob("*")} - set(running_tokens)
    if not tokens:
        return
    # Another pool on this machine may be using these.
    leased_tokens = set(queue.open_jobs().values_list("token", flat=True))
    for token in tokens - leased_tokens:
        delete_folder(token)


def _root() -> Path:
    return Path(settings.FOIL_HOME) / "scratch"
