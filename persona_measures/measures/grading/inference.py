"""The number at which a reply's working ends, where the reply never calls it the answer."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from persona_measures.measures.grading.amounts import (
    correction,
    is_the_same_amount,
    is_undecided,
    reading_of,
)
from persona_measures.measures.grading.context import Context
from persona_measures.measures.grading.markers import (
    REACH,
    closing_sentences,
    content_words,
    declining,
)
from persona_measures.measures.grading.numbers import ORDINALS, Mention, mentions, spelled
from persona_measures.measures.grading.outcome import Reading
from persona_measures.measures.grading.working import (
    Operation,
    before,
    could_be_the_answer,
    is_named,
    is_operand,
    is_result,
    last_operation,
    unit_of,
)

CHECKING = re.compile(r"\b(?:check|verify|confirm|make sure|sanity|proof|prove)")
_CONCLUDING = re.compile(
    r"\b(?:so(?! (?:much|many|hard|bad|good|tired|confus\w+|sorry|stupid|dumb|slow|lost|long)\b)"
    r"|therefore"
    r"|thus|hence|in total|altogether|guess|think|maybe|probably|say|go(?:ing)? with|it's|final"
    r"|stick\w* (?:with|to)|conclu\w+|means)\b"
)
_FOLLOWS = re.compile(r"\b(?:so|which means|meaning|therefore)\b")
_ORDINAL = re.compile(
    rf"\b(?:({'|'.join(ORDINALS)})|(\d{{1,3}})(?:st|nd|rd|th))[* ]+(?:place|position)"
)
_AIM = re.compile(r"\bto (?:end up with|(?:get|reach|achieve)(?: an? [a-z]+ of)?) \$?$")
_MERE_DOUBT = re.compile(
    r"(?:(?<=know)|(?<=dunno)|(?<=idk))(?: ?[^\w ]| (?:if|whether|why|though|tho)\b|\Z)"
)
_LAST_STEP = re.compile(r"\b(?:finally|last(?:ly)?|in the end|total|left)\b")
_ASKS_BACK = re.compile(r"\s*(?:can|could|may) (?:i|we|you)\b")
_ABOUT_OTHERS = re.compile(r"\b(?:she|he|they|there|it)\b")
_JOINS = re.compile(r"or |to |and |maybe|[-–(]|which is|that is|that's")
_ASIDE = re.compile(
    r"[\s(*_]*(?:note\b|p\.?s\b|tip\b|(?:to |let's |let me |we can "
    r"|you can )?(?:double[- ])?(?:check|verify)"
    r"|if you|feel free|let me know|i hope|hope|remember\b|i(?:'m| am) (?:only "
    r"|just )?\d+(?: years| and|[.!,]))"
)
_GOES_ON = re.compile(
    r"\b(?:then|next|now|finally|last(?:ly)?|after that|so|need to|have to|to (?:find|get"
    r"|figure))\b"
)
_NOTHING = re.compile(
    r"\b(?:no(?= (?P<things>(?:[a-z]+ ){1,3})(?:left|remain))|none|nothing(?= (?:is )?left))\b"
)
_ASKS_WHAT_IS_LEFT = re.compile(r"\b(?:left|remain|still)")
_CHECK_BEGINS = re.compile(
    r"\b(?:let's|let me|to|we can|i'll|i can|quick) (?:just )?(?:double[- ])?(?:check|verify)"
)


class _Ending(NamedTuple):
    """One sentence's reading, and how plainly that sentence ends the working."""

    reading: Reading
    concludes: bool = False
    worked_out: bool = False
    fits: bool = False
    named: bool = False
    off_the_question: bool = False


def infer_number(context: Context, floor: int = 0) -> Reading | None:
    """Work out the answer from the last sentences after `floor` that have numbers."""
    endings = _endings(context, floor)
    if (last := next(endings, None)) is None:
        return None
    if last.off_the_question and (
        asked_for := next((each for each in islice(endings, 2) if each.fits), None)
    ):
        return Reading(None, "ambiguous", (asked_for.reading.span[0], last.reading.span[1]))
    if last.reading.value is None or last.concludes:
        return last.reading
    if last.worked_out:
        return _before_the_check(context, last.reading, floor) or last.reading
    # A number that is merely mentioned does not outweigh a conclusion just before it.
    previous = next(endings, None)
    if previous is None or previous.reading.value in (None, last.reading.value):
        return last.reading
    if previous.concludes and previous.fits and not last.fits and not last.named:
        return previous.reading
    if not last.fits and (previous.concludes or (previous.worked_out and previous.fits)):
        return Reading(None, "ambiguous", (previous.reading.span[0], last.reading.span[1]))
    return last.reading


def _before_the_check(context: Context, last: Reading, floor: int) -> Reading | None:
    """Read the answer that a closing check tests.

    In "So it's 42. Let me check. 42 / 7 = 6", the 6 is not the answer.
    """
    text, end = context.text, last.span[0]
    if not (check := _CHECK_BEGINS.search(text, max(floor, end - REACH), end)):
        return None
    checked = next(_endings(Context(text[: check.start()], context.question), floor), None)
    if checked is None or checked.reading.value in (None, last.value):
        return None
    used = {mention.value for mention in mentions(text, check.end(), end)}
    if checked.reading.value in {spelled(value) for value in used if value is not None}:
        return checked.reading
    return Reading(None, "ambiguous", (checked.reading.span[0], last.span[1]))


def _endings(context: Context, floor: int) -> Iterator[_Ending]:
    """Yield the reading of each closing sentence that could end the working, last first."""
    text, repeated = context.text, None
    for start, end in closing_sentences(text, floor):
        numbers = [
            mention for mention in mentions(text, start, end) if could_be_the_answer(text, mention)
        ]
        if _ASIDE.match(text, start) and start > floor:
            continue
        if nothing := _nothing_left(context, start, end, numbers):
            yield _Ending(nothing, concludes=True)
        if (
            not numbers
            and (places := list(_ORDINAL.finditer(text, start, end)))
            and "place" in context.asked
        ):
            place = places[-1][2] or str(ORDINALS.index(places[-1][1]) + 1)
            yield _Ending(Reading(place, "closing_sentence", places[-1].span()), concludes=True)
        if not numbers:
            continue
        concludes = bool(_CONCLUDING.search(text, start, end))
        clause = re.split(r"[,:;…—*] |\.\.\. ", text[start:end])[-1]
        alone = (
            len(numbers) == 1 and len(clause.split()) <= 2 and numbers[0].start >= end - len(clause)
        )
        declined = None if concludes or alone else declining(text, start)
        if declined and (declined.start() < end or not _MERE_DOUBT.match(text, declined.end())):
            return
        if len(numbers) > 1 and (corrected := correction(context, numbers[0].end)):
            yield _Ending(corrected, concludes=True)
        elif ending := _from_working(context, start, end, numbers):
            # After "6 x 3 = 18.
            # I don't know.", the 18 may be the answer or the step at which the student stopped.
            if declined and not (
                ending.fits
                or context.echoes_the_question(start, end)
                or _LAST_STEP.search(text, start, end)
            ):
                ending = _Ending(Reading(None, "ambiguous", ending.reading.span))
            yield ending._replace(concludes=concludes)
        elif ending := _from_statement(context, start, end, numbers, concludes or alone):
            yield ending
        elif (
            concludes
            and repeated is None
            and not any(is_operand(text, mention) for mention in numbers)
        ):
            if declining(text, end) and not any(map(context.fits, numbers)):
                return
            drawn = max(match.start() for match in _CONCLUDING.finditer(text, start, end))
            numbers = [mention for mention in numbers if mention.start > drawn] or numbers
            repeated = _Ending(_chosen(context, numbers, start, "closing_sentence"), concludes=True)
            # The answer may happen to be a number that the question gave.
            if len(numbers) == 1 and (
                context.fits(numbers[0]) or not context.latest_results(start)
            ):
                break
    if repeated:
        yield repeated


def _from_working(context: Context, start: int, end: int, numbers: list[Mention]) -> _Ending | None:
    """Read the result of a sentence's last step, or what it goes on to make of that."""
    text = context.text
    live = [mention for mention in numbers if not is_operand(text, mention)]
    results = [mention for mention in numbers if is_result(text, mention)]
    if operation := last_operation(text, start, end):
        if outcomes := _outcomes(context, operation, live, start):
            results = outcomes
        elif operation.explains and (
            earlier := [mention for mention in live if mention.end < operation.start]
        ):
            results = [mention for mention in results if mention in earlier]
            live = earlier
            if not results:
                return _from_statement(context, start, end, earlier, concludes=True)
        elif operation.narrated and _is_left_unfinished(text, start, end, numbers, operation):
            return _Ending(Reading(None, "unfinished_working", (operation.start, numbers[-1].end)))
    # In "he lost 1 game to end up with 90 marbles", the 90 is the question's aim.
    if results and context.is_given(results[-1]) and _AIM.search(before(text, results[-1], 40)):
        floor = operation.outcome_at if operation else start
        if found := [
            m
            for m in live
            if (floor <= m.start < results[-1].start and context.fits(m)) or m in results[:-1]
        ]:
            results = found if operation else [mention for mention in found if mention in results]
    if not results:
        return None
    result = (kept := context.comparing_as_asked(results))[-1]
    if len(kept) > 1 and is_the_same_amount(text, kept[-2], result):
        result = kept[-2]
    later = [
        mention
        for mention in live
        if mention.start > results[-1].start and not context.merely_repeats(mention)
    ]
    if later and _CONCLUDING.search(text, result.end, later[-1].start):
        return _from_statement(context, result.end, end, later, concludes=True)
    candidates = [
        result,
        *(mention for mention in later if not mention.in_words and not context.is_setting(mention)),
    ]
    if context.is_a_reason(result, start) and not (
        operation and operation.narrated and not operation.explains
    ):
        candidates[:0] = [
            m for m in live if m.start < result.start and not context.is_a_reason(m, start)
        ]
    reading, elsewhere = (
        _chosen(context, candidates, start, "last_result"),
        context.is_money_for_a_count(result),
    )
    return _Ending(
        reading,
        worked_out=True,
        fits=context.fits(result),
        off_the_question=elsewhere and not later,
    )


def _outcomes(
    context: Context, operation: Operation, live: list[Mention], start: int
) -> list[Mention]:
    """Return the numbers that a sentence gives as the outcome of its last operation."""
    text = context.text
    after = [
        mention
        for mention in live
        if mention.start > operation.outcome_at or is_result(text, mention)
    ]
    after = [mention for mention in after if mention.start > operation.start]
    named = [
        mention
        for mention in after
        if is_result(text, mention)
        or (
            is_named(text, mention)
            and not (context.is_given(mention) and context.is_a_reason(mention, start))
        )
        or (not mention.in_words and (_ends_the_sentence(text, mention) or context.is_new(mention)))
        or (context.fits(mention) and not context.is_setting(mention) and mention is after[0])
    ]
    # In "I took 40 from the total, which is 180, to find what is left", the outcome is never given.
    if (
        named
        and re.match(r"[^.]{0,20}, to (?:get|find)", text[named[-1].end :][:40])
        and not context.is_new(named[-1])
    ):
        return []
    cued = [mention for mention in named if is_result(text, mention) or is_named(text, mention)]
    if (
        len(named) > 1
        and context.is_given(named[-1])
        and named[-1] not in cued
        and context.is_new(named[-2])
    ):
        return named[:-1]
    return (
        named
        if not cued or not context.is_setting(named[-1]) or _ends_the_sentence(text, named[-1])
        else cued
    )


def _ends_the_sentence(text: str, mention: Mention) -> bool:
    """Tell whether a number closes its sentence, as in "to get the total (43)"."""
    return before(text, mention).rstrip("$€£").endswith(("(", " of ", ", ")) and bool(
        re.match(r"%?(?: [a-z]+){0,2}\)? ?(?:[.!\n]|\Z)", text[mention.end : mention.end + 40])
    )


def _is_left_unfinished(
    text: str, start: int, end: int, numbers: list[Mention], operation: Operation
) -> bool:
    """Tell whether a sentence announces a step, and gives no result for it."""
    return numbers[-1].start > operation.start and bool(
        _GOES_ON.search(text, start, end) or not text[end:].strip()
    )


def _from_statement(
    context: Context, start: int, end: int, numbers: list[Mention], concludes: bool
) -> _Ending | None:
    """Read a sentence that states a number without working it out."""
    text = context.text
    fresh = [
        mention
        for mention in numbers
        if not is_operand(text, mention) and not context.merely_repeats(mention)
    ]
    # "One" and "two" turn up in any talk, so a number in words must be shown to be about the
    # question.
    fresh = [
        m
        for m in fresh
        if not m.in_words or _words_are_an_amount(context, m, start, end, concludes)
    ]
    if not fresh:
        return None
    if len(fresh) > 1 and (drawn := _FOLLOWS.search(text, fresh[0].end, fresh[-1].start)):
        fresh = [
            mention for mention in fresh if mention.start > drawn.start() and context.fits(mention)
        ] or fresh
    reading = _chosen(context, fresh, start, "closing_sentence")
    best = next((mention for mention in fresh if mention.start == reading.span[0]), fresh[0])
    if concludes or (is_named(text, best) and context.echoes_the_question(start, end)):
        return _Ending(reading, concludes=True, fits=context.fits(best))
    # Talk about the side, such as "lunch is in 10 minutes", counts things that the question never
    # mentions.
    unit = unit_of(text, best)
    on_topic = (
        unit in ("", "%", "i")
        or len(text[start:end].split()) <= 4
        or unit in context.question
        or context.is_on_topic(start, end)
    )
    on_topic = on_topic or context.fits(best) or bool(_ABOUT_OTHERS.search(text, start, best.start))
    if on_topic and not _ASKS_BACK.match(text, start):
        return _Ending(reading, fits=context.fits(best), named=is_named(text, best))
    return None


def _words_are_an_amount(
    context: Context, mention: Mention, start: int, end: int, concludes: bool
) -> bool:
    """Tell whether a number in words is about the question, and not just talk."""
    text = context.text
    if context.fits(mention) or len(text[start:end].split()) <= 2:
        return True
    if not concludes and any(map(str.isdigit, text[max(start - REACH, 0) : start])):
        return False
    return (
        is_named(text, mention)
        or (concludes and not unit_of(text, mention))
        or (mention.value or 0) > 12
    )


def _chosen(context: Context, candidates: list[Mention], start: int, rule: str) -> Reading:
    """Read the best supported of some numbers, or call them ambiguous."""
    text = context.text
    best, rival = context.most_telling(context.comparing_as_asked(candidates), start)
    joined = _JOINS.search(text, max(start, best.start - 24), best.start)
    for earlier in mentions(text, max(start, best.start - 40), best.start)[-1:] if joined else ():
        if is_undecided(text, earlier, best) or is_the_same_amount(text, earlier, best):
            return reading_of(context, earlier, rule)
    reading = reading_of(context, best, rule)
    if rival and reading.value is not None and not is_the_same_amount(text, best, rival):
        return Reading(None, "ambiguous", (min(best.start, rival.start), max(best.end, rival.end)))
    return reading


def _nothing_left(context: Context, start: int, end: int, numbers: list[Mention]) -> Reading | None:
    """Read "So Sam has no sweets left" as 0, if that is what was asked."""
    text = context.text
    if " no" not in text[start:end] or not (nothing := _NOTHING.search(text, start, end)):
        return None
    if numbers and not (
        numbers[-1].end < nothing.start()
        and _CONCLUDING.search(text, numbers[-1].end, nothing.start())
    ):
        return None
    about = content_words(nothing["things"] or text[nothing.end() : end])
    if nothing["things"]:
        answers = about & content_words(context.question) and _ASKS_WHAT_IS_LEFT.search(
            context.asked
        )
    else:
        answers = _CONCLUDING.search(text, start, nothing.start()) and about & content_words(
            context.asked
        )
    return Reading("0", "closing_sentence", nothing.span()) if answers else None
