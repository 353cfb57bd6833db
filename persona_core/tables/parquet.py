"""Parquet files, read as records."""

import math
from typing import Any

from persona_core.tables import limits
from persona_core.tables.limits import TableError
from persona_core.tables.records import Records
from persona_core.tables.source import Source

_BUFFER_BYTES = 2**20
_BATCH_BYTES = 2**24
_MAX_ROWS_IN_A_BATCH = 64


def is_parquet(source: Source) -> bool:
    """Say whether a file begins with Parquet's signature."""
    return source.head.startswith(b"PAR1")


def parquet_records(source: Source) -> Records:
    """Yield the rows, each with its number."""
    import pyarrow
    import pyarrow.parquet

    with source.binary() as file:
        try:
            table = pyarrow.parquet.ParquetFile(file, pre_buffer=False, buffer_size=_BUFFER_BYTES)
            yield from _records_within_the_limit(table, source)
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError):
            raise TableError(
                f"{source.name} is a damaged or incomplete Parquet file. Copy it again."
            ) from None


def _records_within_the_limit(table: Any, source: Source) -> Records:
    """Yield the rows a batch at a time, and stop at a file that expands too far."""
    allowed_bytes = limits.unpacked_limit(source.size)
    groups = [table.metadata.row_group(number) for number in range(table.num_row_groups)]
    if sum(group.total_byte_size for group in groups) > allowed_bytes:
        raise limits.expands_too_far(source.name)

    longest_row = max((_longest_row_bytes(group) for group in groups), default=_BATCH_BYTES)
    if longest_row > 2 * limits.MAX_WHOLE_BYTES:
        raise limits.expands_too_far(source.name)
    batch_size = min(max(_BATCH_BYTES // longest_row, 1), _MAX_ROWS_IN_A_BATCH)

    next_row = 1
    unpacked_bytes = 0
    for batch in table.iter_batches(batch_size=batch_size):
        unpacked_bytes += batch.nbytes
        if unpacked_bytes > allowed_bytes:
            raise limits.expands_too_far(source.name)
        yield from enumerate(batch.to_pylist(), next_row)
        next_row += batch.num_rows


def _longest_row_bytes(group: Any) -> int:
    """Estimate from a row group's metadata how large one of its rows may be, unpacked."""
    rows = max(group.num_rows, 1)
    total = 1
    for number in range(group.num_columns):
        column = group.column(number)
        size = column.total_uncompressed_size
        if column.has_dictionary_page and size > 10 * column.total_compressed_size:
            # A dictionary stores a value once, however many rows hold it. So any value of a row
            # may be as large as the whole column.
            total += size * math.ceil(column.num_values / rows)
        else:
            total += size // rows
    return total
