"""Finding the rows of one group without a pass over all rows."""

import numpy as np

from persona_stats.estimate import Codes


class Partition:
    """Rows divided by a code, such as items by their group. They are sorted once."""

    def __init__(self, codes: Codes) -> None:
        self._rows = np.argsort(codes, kind="stable")
        self._rows.flags.writeable = False
        self._starts = np.concatenate([[0], np.cumsum(np.bincount(codes))])

    def rows(self, code: int) -> Codes:
        """Return the rows that have this code, in their order."""
        if not 0 <= code < len(self._starts) - 1:
            return self._rows[:0]
        return self._rows[self._starts[code] : self._starts[code + 1]]
