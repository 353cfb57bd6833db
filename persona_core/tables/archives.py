"""The tables that a path holds: one file, or those of a folder or a zip archive."""

import shutil
import sys
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path, PurePosixPath

from persona_core.tables import limits
from persona_core.tables.formats import format_names, format_suffixes
from persona_core.tables.limits import TableError

# Inspect compresses its logs with Zstandard.
if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

_INSPECT_LOG_SUFFIX = ".eval"
_MAX_MEMBERS = 10_000


def files_in(path: Path) -> list[Path]:
    """Return the file itself, or a folder's tables in the order of their names."""
    if not path.is_dir():
        return [path]
    tables = [file for file in sorted(path.iterdir()) if _is_named_as_a_table(file.name)]
    if not tables:
        raise TableError(f"The folder {path} holds no tables. Name a file, or a folder of them.")
    return tables


def tables_in(path: Path | str, name: str = "") -> Generator[tuple[Path, str], None, None]:
    """Yield each table's path, and its name in messages, which starts with `name` if given.

    A table that was unpacked from an archive lasts only until the next is asked for.
    """
    for file in files_in(Path(path)):
        shown_name = name or str(file)
        if _is_archive(file):
            with tempfile.TemporaryDirectory() as folder:
                yield from _unpacked_tables(file, shown_name, Path(folder) / "table")
        else:
            yield file, shown_name


def _is_named_as_a_table(name: str) -> bool:
    """Say whether a name has a table's ending, and is not a hidden file's or Excel's lock."""
    if name.startswith((".", "~$")):
        return False
    return name.lower().removesuffix(".gz").endswith((*format_suffixes(), _INSPECT_LOG_SUFFIX))


def _is_archive(file: Path) -> bool:
    """Say whether a file is a zip archive, other than a workbook."""
    if not file.is_file():
        return False
    try:
        with zipfile.ZipFile(file) as archive:
            return "[Content_Types].xml" not in archive.namelist()
    except (OSError, zipfile.BadZipFile, NotImplementedError):
        # What cannot be opened at all is left to its reader, which says why.
        return False


def _unpacked_tables(file: Path, name: str, target: Path) -> Iterator[tuple[Path, str]]:
    """Unpack an archive's tables to `target`, one after another, and yield each with its name.

    The log of an Inspect evaluation is one table. An archive that is too large, or has no table, is
    refused.
    """
    with zipfile.ZipFile(file) as archive:
        members = [
            member
            for member in archive.infolist()
            if _is_named_as_a_table(PurePosixPath(member.filename).name)
        ]
        if sum(member.file_size for member in members) > limits.unpacked_limit(file.stat().st_size):
            raise limits.expands_too_far(name)

        samples = _inspect_samples(members)
        if samples:
            _unpack(archive, samples, target, name)
            yield target, name
            return

        if not members or len(members) > _MAX_MEMBERS:
            contents = f"over {_MAX_MEMBERS:,} tables" if members else "no table"
            raise TableError(f"{name} is a zip archive with {contents}. Use {format_names()}.")
        for member in sorted(members, key=lambda member: member.filename):
            _unpack(archive, [member], target, name)
            yield target, f"{name}/{member.filename}"


def _inspect_samples(members: list[zipfile.ZipInfo]) -> list[zipfile.ZipInfo]:
    """Return the members that are the samples of an Inspect log. Each is one row."""
    # Inspect writes a sample again when it is retried, and the later one counts.
    latest = {
        member.filename: member
        for member in members
        if member.filename.startswith("samples/") and "_epoch_" in member.filename
    }
    return list(latest.values())


def _unpack(
    archive: zipfile.ZipFile, members: list[zipfile.ZipInfo], target: Path, name: str
) -> None:
    """Write some members of an archive to one file, end to end."""
    with target.open("wb") as unpacked:
        try:
            for member in members:
                with archive.open(member) as packed:
                    shutil.copyfileobj(packed, unpacked)
        except Exception as error:  # Each kind of compression has different errors.
            cause = f"cannot be unpacked ({error})"
            if "encrypted" in str(error):
                cause = "has a password"
            raise TableError(
                f"{name} is a zip archive that {cause}. Unpack it yourself, or copy it again."
            ) from None
