"""Carrying a study's self-checks on, a round at a time, until they are decided.

A "variant" names how an item is altered for a check.
"""

from generation.models import Study
from judges.checks.self_checks import (
    queue_round,
    rounds_of,
    serves_check,
    set_rounds_to_come,
    variants_of,
)
from judges.models import Judge
from judges.scoring.panel import calling_judges


def advance_self_checks(study: Study) -> bool:
    """Queue each judge's next round of self-checks, and tell whether any has one.

    Call it with the study locked, once every verdict is in.
    """
    queued = False
    for judge in calling_judges(study):
        if _start_as_the_study_file_asks(study, judge) or _queue_next_round(study, judge):
            queued = True
    return queued


def _start_as_the_study_file_asks(study: Study, judge: Judge) -> bool:
    """Queue the first round that the study file asks for, and tell whether any of it was new."""
    if not study.design.self_checks:
        return False
    first, *later = rounds_of(study, judge, study.design.self_checks)
    if not queue_round(study, judge, first, variants_of(study.design, judge.rubric.spec)):
        return False
    set_rounds_to_come(judge, later)
    return True


def _queue_next_round(study: Study, judge: Judge) -> bool:
    """Queue more items for a judge's undecided checks, and tell whether there were any."""
    if not judge.check_rounds:
        return False
    variants = _undecided_variants(study, judge)
    sizes = list(judge.check_rounds) if variants else []
    queued = False
    # A round adds nothing if an earlier run has already checked as many items.
    while sizes and not queued:
        queued = queue_round(study, judge, sizes.pop(0), variants)
    set_rounds_to_come(judge, sizes)
    return queued


def _undecided_variants(study: Study, judge: Judge) -> set[str]:
    """Return the variants that a judge's undecided checks read."""
    # These load pandas, which a worker needs for nothing else.
    from judges.checks.results import check_results
    from judges.scoring.frames import clustered_items

    rubric = judge.rubric.spec
    variants = variants_of(study.design, rubric)
    undecided: set[str] = set()
    for name, check in check_results(judge, clustered_items(study, rubric.unit)).items():
        # More items would not help a check on which the judge gives no scores.
        if check["result"] == "undecided" and check["items"]:
            undecided.update(variant for variant in variants if serves_check(variant, name))
    return undecided
