"""What a comparison lets a gate rely on."""

from persona_reports.sections.main_gaps.gaps import MainGap
from persona_stats.margins import Readings
from persona_stats.results import UNSETTLED


def readings_of(gap: MainGap) -> Readings:
    """Return a gap under the extreme readings of what is missing, by its most general test."""
    comparison = gap.comparison
    if gap.table is None or gap.contrast is None:
        return Readings([])
    if not comparison.known or comparison.doubt in UNSETTLED:
        return Readings([])
    return Readings(comparison.tests[0].extremes, comparison.side_size, gap.table.step)
