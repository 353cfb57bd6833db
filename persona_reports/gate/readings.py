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

    test = comparison.tests[0]
    # A gap in general may lie in a few questions, which no number of repeats would turn up.
    count: float = test.estimate.n
    if gap.table.rated:
        count = test.estimate.n / len(gap.contrast.signs)
    elif test.prompts:
        count = 1 / comparison.one_reply
    return Readings(test.extremes, count, gap.table.step)
