"""Uploads and large results, kept in the database in chunks so that any machine can read them."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from django.db import IntegrityError
from django.db.models import QuerySet

from persona_core import database
from persona_core.errors import FoilError
from persona_core.text.characters import storable
from persona_site.jobs import queue
from persona_site.models import FileChunk, Job, StoredFile, User

UPLOAD_KEPT_SECONDS = 24 * 3600
# Small enough that no rater waits long for one to be written or deleted.
_CHUNK_BYTES = 2**20


class FileIsGone(FoilError):
    """The file has expired or has been purged."""

    code = "file_is_gone"

    def __init__(self) -> None:
        super().__init__("That file is no longer here. Choose it again, or ask for it again.")


def store_upload(upload: Any, owner: User | None) -> StoredFile:
    """Keep an uploaded file for a day, for a job to read."""
    expires_at = database.now() + UPLOAD_KEPT_SECONDS
    file = StoredFile(name=storable(upload.name or "upload"), owner=owner, expires_at=expires_at)
    return _store(file, upload)


def find_upload(file_id: str, owner: User | None) -> StoredFile:
    """Return one of a user's uploads by its id, unless it has expired."""
    uploads = StoredFile.objects.filter(job=None, owner=owner, expires_at__gt=database.now())
    upload = uploads.filter(pk=storable(file_id)).first()
    if upload is None:
        raise FileIsGone
    return upload


def store_result(job: Job, name: str, content_type: str, content: IO[bytes]) -> StoredFile:
    """Keep a file for as long as the job that made it is kept."""
    return _store(StoredFile(job=job, name=name, content_type=content_type), content)


def chunks_of(file: StoredFile) -> Iterator[bytes]:
    """Read a file a chunk at a time.

    If it is deleted meanwhile this raises, so that no part passes for the whole.
    """
    number = 0
    left = file.size
    while left > 0:
        chunk = FileChunk.objects.filter(file=file, number=number)
        content = chunk.values_list("content", flat=True).first()
        if content is None:
            raise FileIsGone
        yield bytes(content)
        number += 1
        left -= len(content)


@contextmanager
def on_disk(file: StoredFile) -> Iterator[Path]:
    """Give a temporary copy of a file, for the readers that take a path."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "upload"
        with path.open("wb") as copy:
            copy.writelines(chunks_of(file))
        yield path


def expire(files: QuerySet[StoredFile]) -> None:
    """Have those of the files that belong to no job deleted by the next `sweep_files`."""
    files.filter(job=None).update(expires_at=0)


def unwanted_files() -> list[StoredFile]:
    """Return the files whose job is gone or whose time is up, unless an open job names them."""
    expired = list(StoredFile.objects.filter(job=None, expires_at__lt=database.now()))
    if not expired:
        return []
    requests = "".join(queue.open_jobs().values_list("request", flat=True))
    return [file for file in expired if file.pk not in requests]


def sweep_files() -> None:
    """Delete the unwanted files, a chunk at a time so that no rater waits."""
    for file in unwanted_files():
        for chunk_id in list(file.chunks.values_list("id", flat=True)):
            with database.brief_transaction(for_a_rater=False):
                FileChunk.objects.filter(pk=chunk_id).delete()
        file.delete()


def _store(file: StoredFile, content: IO[bytes]) -> StoredFile:
    """Save a file's row and then its chunks, each in a brief transaction.

    A job's file is refused if this process no longer holds the job's lease.
    """
    content.seek(0)
    try:
        with database.brief_transaction(for_a_rater=False):
            if file.job:
                queue.check_held(file.job)
            file.save(force_insert=True)
        for number, chunk in enumerate(iter(lambda: content.read(_CHUNK_BYTES), b"")):
            with database.brief_transaction(for_a_rater=False):
                FileChunk.objects.create(file=file, number=number, content=chunk)
            file.size += len(chunk)
    except IntegrityError:
        # A withdrawal or a deletion has purged it.
        raise FileIsGone from None
    with database.brief_transaction(for_a_rater=False):
        StoredFile.objects.filter(pk=file.pk).update(size=file.size)
    return file
