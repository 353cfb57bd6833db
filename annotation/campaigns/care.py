"""Signs that a rater is not reading. They are pointed out to the researcher, and change no count."""

from collections import Counter, defaultdict
from itertools import groupby
from statistics import median

from annotation.models import Campaign, Turn
from annotation.models.answers import answers_in
from persona_core.frames import rows_of

_FEWEST_ITEMS = 10
_FEWEST_SECONDS = 2
_SHARE_OF_THE_USUAL_TIME = 1 / 3
_BY_CHANCE = 0.01


def carelessness(campaign: Campaign) -> dict[int, list[str]]:
    turns = Turn.objects.filter(rater__campaign=campaign, state=Turn.State.RATED).exclude(item=None)
    scores, seconds = defaultdict(list), defaultdict(list)
    spec = campaign.rubric.spec
    for rater, score, several, swapped, taken in rows_of(
        turns.order_by("rater", "number"), "rater_id", "score", "scores", "swapped", "seconds"
    ):
        answers = answers_in(score, several)
        # Straight-lining is about the keys that were pressed.
        scores[rater].append(repr(spec.swapped(answers) if swapped else answers))
        seconds[rater].append(taken)
    paces = {rater: median(own) for rater, own in seconds.items() if len(own) >= _FEWEST_ITEMS}
    everyone = Counter(score for own in scores.values() for score in own)
    concerns: dict[int, list[str]] = defaultdict(list)
    for rater, pace in paces.items():
        others = [other for pk, other in paces.items() if pk != rater]
        if pace < max(_FEWEST_SECONDS, _SHARE_OF_THE_USUAL_TIME * median(others or [0])):
            concerns[rater].append(f"speeding: {pace:.1f} s an item")
        if run := _unlikely_run(
            scores[rater], everyone - Counter(scores[rater]), spec.scale.answer_count
        ):
            concerns[rater].append(f"straight-lining: {run} of the same score in a row")
    return concerns


def _unlikely_run(scores: list[str], others: Counter[str], points: int) -> int:
    """Where the others nearly always give one score, a long run of it is no sign of anything."""
    runs = (
        (len(list(run)), (others[score] + 1) / (others.total() + points))
        for score, run in groupby(scores)
    )
    unlikely = (
        length
        for length, share in runs
        if length >= _FEWEST_ITEMS and len(scores) * share**length < _BY_CHANCE
    )
    return max(unlikely, default=0)
