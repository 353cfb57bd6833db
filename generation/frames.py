"""Query results as data frames, without the cost of model instances."""

from typing import Any

import pandas as pd
from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import QuerySet

_ROWS_AT_ONCE = 50_000


def frame_of(rows: QuerySet[Any], /, **fields: str) -> pd.DataFrame:
    """One column per keyword. For numbers and short text; JSON fields are not decoded."""
    parts = []
    try:
        sql, values = rows.values_list(*fields.values()).query.sql_with_params()
    except EmptyResultSet:
        return pd.DataFrame(columns=list(fields))
    with connection.chunked_cursor() as cursor:
        cursor.execute(sql, values)
        while fetched := cursor.fetchmany(_ROWS_AT_ONCE):
            parts.append(pd.DataFrame(fetched, columns=list(fields)))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=list(fields))
