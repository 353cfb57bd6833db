"""Signs that a rater is not reading. They are shown to the researcher, and change no count.

"Speeding" is answering too quickly, and "straight-lining" is giving one answer many times in a row.
"""

from collections import Counter, defaultdict
from itertools import chain, groupby
from statistics import median

from annotation.models import Campaign, Turn
from annotation.models.answers import answers_in
from persona_core.frames import rows_of

# A rater needs this many items to be judged at all, and a run needs as many to be suspect.
_MIN_ITEMS = 10
# A rater is speeding if their median time on an item is below either of these.
_MIN_SECONDS = 2
_MIN_SHARE_OF_USUAL_TIME = 1 / 3
# A run of one answer is suspect if it is less likely than this to come about by chance.
_MAX_CHANCE_OF_RUN = 0.01


def carelessness(campaign: Campaign) -> dict[int, list[str]]:
    """Return the signs of speeding and of straight-lining in words, by the rater's id."""
    answers, seconds = _answers_and_seconds(campaign)
    paces = {rater: median(times) for rater, times in seconds.items() if len(times) >= _MIN_ITEMS}
    all_answers = Counter(chain.from_iterable(answers.values()))
    possible_answers = campaign.rubric.spec.scale.answer_count
    concerns: dict[int, list[str]] = defaultdict(list)
    for rater, pace in paces.items():
        other_paces = [other_pace for other, other_pace in paces.items() if other != rater]
        usual_pace = median(other_paces or [0])
        if pace < max(_MIN_SECONDS, _MIN_SHARE_OF_USUAL_TIME * usual_pace):
            concerns[rater].append(f"speeding: {pace:.1f} s an item")
        others_answers = all_answers - Counter(answers[rater])
        run = _longest_unlikely_run(answers[rater], others_answers, possible_answers)
        if run:
            concerns[rater].append(f"straight-lining: {run} of the same score in a row")
    return concerns


def _answers_and_seconds(campaign: Campaign) -> tuple[dict[int, list[str]], dict[int, list[float]]]:
    """Return each rater's answers as text, and the time that each took, in the order of rating."""
    spec = campaign.rubric.spec
    # A `Turn` is one screen that a rater saw. Practice and attention checks have no item.
    screens = Turn.objects.filter(rater__campaign=campaign, state=Turn.State.RATED)
    screens = screens.exclude(item=None).order_by("rater", "number")
    answers_by_rater = defaultdict(list)
    seconds_by_rater = defaultdict(list)
    rows = rows_of(screens, "rater_id", "score", "scores", "swapped", "seconds")
    for rater, score, scores, swapped, seconds in rows:
        answers = answers_in(score, scores)
        # Straight-lining is about the keys that were pressed.
        as_shown = spec.swapped(answers) if swapped else answers
        answers_by_rater[rater].append(repr(as_shown))
        seconds_by_rater[rater].append(seconds)
    return answers_by_rater, seconds_by_rater


def _longest_unlikely_run(answers: list[str], others: Counter[str], possible_answers: int) -> int:
    """Return the length of the longest run of one answer that chance does not explain, or 0.

    Where the other raters nearly always give one answer, a long run of it is no sign of anything.
    """
    longest = 0
    for answer, run in groupby(answers):
        length = len(list(run))
        if length < _MIN_ITEMS:
            continue
        # One of each possible answer is added, so that no share is zero.
        usual_share = (others[answer] + 1) / (others.total() + possible_answers)
        if len(answers) * usual_share**length < _MAX_CHANCE_OF_RUN:
            longest = max(longest, length)
    return longest
