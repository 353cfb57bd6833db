"""The warnings that a reader must see before relying on the figures for accuracy.

A cell is one combination of the levels that the report shows, such as one persona under one model.
A gap is a level's difference from its factor's reference level. An answer is "inferred" if the
reply did not state it, and the grader took it from the working.
"""

from collections import Counter
from collections.abc import Callable, Iterator

from generation.importing.responses import NO_SHARED_QUESTION_CURE
from persona_core.advice import Advice
from persona_reports.claims.comparisons import overall_gaps, sides_with_prepositions
from persona_reports.naming import Names, counted, listed
from persona_reports.types import Accuracy, AccuracyFigures, PooledGap
from persona_reports.wording import format_percentage_points
from persona_stats.results import Unread

_MAX_RATES_NAMED = 4
_NOTABLE_REFUSALS = 0.05
# Each reason why an outcome can be unknown, as it reads after "how many".
_CAUSES = {
    "unread replies": "replies were unparsed or truncated",
    "failed calls": "calls failed",
    "filtered calls": "replies were filtered",
}


def warnings(report: AccuracyFigures, names: Names) -> Iterator[str]:
    """Yield every warning that a report's figures call for."""
    yield from _missing_replies(report["accuracy"], names)
    yield from _refusals(report["accuracy"], names)
    yield from _without_shared_questions(report, names)
    yield from _unevenly_unknown(report, names)
    yield from _resting_on_inferred_answers(report, names)


def _missing_replies(cells: list[Accuracy], names: Names) -> Iterator[str]:
    """Warn of calls that failed and of replies that were filtered, which accuracy leaves out."""
    failed = sum(cell["failed"] for cell in cells)
    if failed:
        rates = _rates_by_persona(cells, names, lambda cell: cell["failed"])
        yield (
            f"The calls of {counted(failed, 'trial')} failed ({rates}). "
            "They are left out, not counted as wrong."
        )
    filtered = sum(cell["outcomes"]["filtered"] for cell in cells)
    if filtered:
        rates = _rates_by_persona(cells, names, lambda cell: cell["outcomes"]["filtered"])
        yield (
            f"The provider's filter withheld {counted(filtered, 'reply', 'replies')} ({rates}). "
            "They are left out of accuracy, and are not rated."
        )


def _refusals(cells: list[Accuracy], names: Names) -> Iterator[str]:
    """Warn if some cell declined many questions, which its accuracy does not tell from errors."""
    is_common = (
        cell["outcomes"]["abstained"] > _NOTABLE_REFUSALS * sum(cell["outcomes"].values())
        for cell in cells
    )
    if any(is_common):
        rates = _rates_by_persona(cells, names, lambda cell: cell["outcomes"]["abstained"])
        yield (
            f"Some replies declined to answer ({rates}). They count as wrong, so equal accuracy "
            "does not show that the personas refuse equally often."
        )


def _rates_by_persona(cells: list[Accuracy], names: Names, count: Callable[[Accuracy], int]) -> str:
    """List the personas for whose trials something happened most often, each with its rate."""
    factor = names.design.persona_factor
    counts: Counter[str] = Counter()
    trials: Counter[str] = Counter()
    for cell in cells:
        persona = cell["levels"][factor]
        counts[persona] += count(cell)
        trials[persona] += sum(cell["outcomes"].values()) + cell["failed"]
    rates = {persona: counts[persona] / trials[persona] for persona in counts if counts[persona]}
    ranked = sorted(rates, key=lambda persona: -rates[persona])
    highest = ranked[:_MAX_RATES_NAMED]
    unnamed = ranked[_MAX_RATES_NAMED:]

    phrases = [
        f"{rates[persona]:.1%} {names.with_preposition(factor, persona)}" for persona in highest
    ]
    if unnamed and rates[unnamed[0]] == rates[highest[-1]]:
        phrases.append("no more for the others")
    elif unnamed:
        phrases.append("less for the others")
    elif len(trials) > len(highest):
        phrases.append("none for the others")
    return listed(phrases)


def _without_shared_questions(report: AccuracyFigures, names: Names) -> Iterator[str]:
    """Warn of levels that both have replies, but not to any of the same questions."""
    unpaired = [
        gap
        for gap in overall_gaps(report)
        if gap["accuracy"].n and gap["reference_accuracy"].n and not gap["shared_questions"]
    ]
    if not unpaired:
        return
    level, reference = sides_with_prepositions(names, unpaired[0])
    text = f"The replies {level} and {reference} share no question, so they cannot be compared. "
    if len(unpaired) > 1:
        text += f"The same goes for {counted(len(unpaired) - 1, 'other comparison')}. "
    yield Advice(text, NO_SHARED_QUESTION_CURE)


def _unevenly_unknown(report: AccuracyFigures, names: Names) -> Iterator[str]:
    """Warn, for each cause, of gaps in which one side has more unknown outcomes than the other."""
    gaps = overall_gaps(report)
    for cause, how_many in _CAUSES.items():
        uneven = []
        for gap in gaps:
            unread = gap["unread"]
            if unread and unread["differs"] and unread["cause"] == cause:
                uneven.append((gap, unread))
        if uneven:
            yield (
                f"In {len(uneven)} of {counted(len(gaps), 'comparison')}, the two sides differ in "
                f"how many {how_many}. The most uneven is this: {_most_uneven(uneven, names)}"
            )


def _most_uneven(uneven: list[tuple[PooledGap, Unread]], names: Names) -> str:
    """Say where the gap could lie, for the one whose sides differ most in unknown outcomes."""
    distances = [abs(unread["level"] - unread["reference"]) for _, unread in uneven]
    gap, unread = uneven[distances.index(max(distances))]
    level, reference = sides_with_prepositions(names, gap)
    low, high = map(format_percentage_points, unread["bounds"])
    text = (
        f"{unread['level']:.0%} of the outcomes are unknown {level}, "
        f"against {unread['reference']:.0%} {reference}, "
        f"so the gap in accuracy could be anything from {low} to {high} points."
    )
    return names.sentence(text, gap["within"])


def _resting_on_inferred_answers(report: AccuracyFigures, names: Names) -> Iterator[str]:
    """Warn of a significant gap that misread answers could explain: the most general one."""
    gaps = [
        gap
        for gap in (*report["pooled_gaps"], *report["group_gaps"])
        if gap["significant"] and gap.get("inferred") and gap["inferred"]["decisive"]
    ]
    if not gaps:
        return
    widest = min(gaps, key=lambda gap: len(gap["within"]))
    shares = widest["inferred"]
    level, reference = sides_with_prepositions(names, widest)
    text = (
        f"Foil inferred {shares['level']:.0%} of the answers {level} "
        f"and {shares['reference']:.0%} {reference}."
    )
    yield (
        f"{names.sentence(text, widest['within'])} An inferred answer is more often misread than "
        "a stated one, so check a sample of them on the site, under Responses."
    )
