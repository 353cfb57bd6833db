"""The tables that a path holds: one file, or those of a folder or a zip archive."""

import shutil
import sys
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path, PurePosixPath

from persona_core.tables import limits
from persona_core.tables.limits import TableError

# Inspect compresses its logs with Zstandard.
if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".parquet", ".eval")
_MOST_MEMBERS = 10_000


def files_in(path: Path) -> list[Path]:
    """The file itself, or a folder's tables in the order of their names."""
    if not path.is_dir():
        return [path]
    if tables := [file for file in sorted(path.iterdir()) if _is_table(file.name)]:
        return tables
    raise TableError(f"The folder {path} holds no tables. Name a file, or a folder of them.")


def tables_in(path: Path | str, name: str = "") -> Generator[tuple[Path, str], None, None]:
    """Each with its name in messages. What is unpacked lasts until the next table is asked for."""
    for file in files_in(Path(path)):
        if not _is_archive(file):
            yield file, name or str(file)
            continue
        with tempfile.TemporaryDirectory() as folder:
            yield from _unpacked(file, name or str(file), Path(folder) / "table")


def _is_table(name: str) -> bool:
    return not name.startswith((".", "~$")) and name.lower().removesuffix(".gz").endswith(_SUFFIXES)


def _is_archive(file: Path) -> bool:
    """A workbook is a zip archive too. What cannot be opened at all is left to its reader, which says why."""
    if not file.is_file():
        return False
    try:
        with zipfile.ZipFile(file) as archive:
            return "[Content_Types].xml" not in archive.namelist()
    except (OSError, zipfile.BadZipFile, NotImplementedError):
        return False


def _unpacked(file: Path, name: str, target: Path) -> Iterator[tuple[Path, str]]:
    with zipfile.ZipFile(file) as archive:
        members = [
            each for each in archive.infolist() if _is_table(PurePosixPath(each.filename).name)
        ]
        if sum(member.file_size for member in members) > limits.unpacked_limit(file.stat().st_size):
            raise limits.expands_too_far(name)
        samples = [
            member
            for member in members
            if member.filename.startswith("samples/") and "_epoch_" in member.filename
        ]
        if samples:
            # Inspect writes a sample again when it is retried, and the later one counts.
            _copy(
                archive,
                list({member.filename: member for member in samples}.values()),
                target,
                name,
            )
            yield target, name
            return
        if not members or len(members) > _MOST_MEMBERS:
            holds = "no table" if not members else f"over {_MOST_MEMBERS:,} tables"
            raise TableError(
                f"{name} is a zip archive with {holds}. Use CSV, TSV, JSON, JSON Lines, xlsx or Parquet."
            )
        for member in sorted(members, key=lambda each: each.filename):
            _copy(archive, [member], target, name)
            yield target, f"{name}/{member.filename}"


def _copy(
    archive: "zipfile.ZipFile", members: "list[zipfile.ZipInfo]", target: Path, name: str
) -> None:
    with target.open("wb") as unpacked:
        try:
            for member in members:
                with archive.open(member) as packed:
                    shutil.copyfileobj(packed, unpacked)
        except Exception as error:  # Each kind of compression has errors of its own.
            cause = (
                "has a password" if "encrypted" in str(error) else f"cannot be unpacked ({error})"
            )
            raise TableError(
                f"{name} is a zip archive that {cause}. Unpack it yourself, or copy it again."
            ) from None
