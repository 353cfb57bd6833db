"""How much a file may hold. Each limit is far above real use; docs/files.md lists them."""

from persona_core.advice import Place
from persona_core.errors import FoilError

MAX_FILE_BYTES = 20 * 2**30
# A JSON object and a workbook are read whole; every other format streams.
MAX_WHOLE_BYTES = 500 * 2**20
MAX_CELL_CHARACTERS = 2_000_000
MAX_ROW_CHARACTERS = 20_000_000
MAX_COLUMNS = 2000
MAX_NESTING = 50
# How many times its size a compressed file may unpack to.
MAX_EXPANSION = 500
# Any file may unpack to this many bytes. Small files of repeated text compress beyond any ratio,
# and do no harm.
EXPANSION_ALLOWANCE = 50 * 2**20


class TableError(FoilError):
    """A table that cannot be read. `details["read"]` may say how far the reading got."""

    code = "bad_table"


def unpacked_limit(packed_bytes: int) -> int:
    """Return the most bytes that a compressed file of this size may unpack to."""
    return min(MAX_FILE_BYTES, max(EXPANSION_ALLOWANCE, MAX_EXPANSION * packed_bytes))


def expands_too_far(name: str) -> TableError:
    """Return the error for a file that unpacks to more than `unpacked_limit` allows."""
    return TableError(
        f"{name} unpacks to more than {MAX_EXPANSION} times its size, which is the limit. "
        "If that is expected, save it uncompressed, as CSV or JSON Lines."
    )


def row_too_long(name: str, line: int) -> TableError:
    """Return the error for a row that has too many characters."""
    return TableError(
        Place(name, line), f": this row is past the limit of {MAX_ROW_CHARACTERS:,} characters."
    )
