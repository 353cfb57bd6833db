"""Reading a score from a judge's reply, or the reason why it has none. There is never a default.

A "statement" is a place in the reply that gives a score, such as "Score: 3". The "material" is the
text that was rated, and a statement that is copied from it is an "echo". A "point" is the number
that is stored for an answer. The "expected score" is the points' mean, weighted by probability.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from persona_core.text.thinking import visible_text
from persona_measures.measures.grading.outcome import was_cut_off

# Below this the model was about to say something else, and the digits' shares mean little.
_MIN_PROBABILITY_MASS = 0.1
# How much of the text before a score must be in the rated text too, for the score to be an echo.
_ECHO_LENGTH = 20
# Only the last statements are read, so that a reply which repeats itself stays quick to read.
_MAX_STATEMENTS = 100
# How many characters before a statement are searched for words that report it.
_LOOK_BACK = 200
# A longer reply is not taken for a label that stands alone.
_MAX_BARE_REPLY_LENGTH = 100
# The depth of a score that is in no list, tag or nested object.
_TOP_LEVEL = 1

_FLAGS = re.IGNORECASE | re.MULTILINE | re.VERBOSE
# A number, perhaps "out of" another, and perhaps hedged, as in "2 or 3".
_SCORE = r"""[\s*_\["'(]{0,12}(?P<score>-?\d{1,6}(?:[.,]\d+)?)
    (?:\ ?(?:/|out\ of)\ ?(?P<out_of>\d{1,6}))?(?P<hedge>\ ?(?:[-–,]|or|to)\ ?\d)?"""
# A number that is stated at the start of a sentence, under a key of JSON, or in a tag.
_STATED = re.compile(
    rf"""(?:(?:^|(?<=[.!?;)]\ ))(?P<lead>[\ \t*_\#`•-]*)
          (?P<words>(?:(?:so|thus|therefore|my|the|final|overall|contrast),?\ ){{0,4}})
          (?:score|rating|verdict)[*_\ ]*(?::|=|\ is\b:?)
        |(?P<key>[{{,])\s*["']?(?P<name>(?:final_|overall_)?(?:score|rating))["']\s*:
        |(?P<tag><(?:score|rating)>|\[\[|\[RESULT\]))
       {_SCORE}""",
    _FLAGS,
)
# A reply that is a number and nothing else.
_BARE = re.compile(rf"\A{_SCORE}[\s*_\]\"').]*\Z", _FLAGS)
# "Score: 3" at the very end of a reply, even in the middle of a sentence.
_CLOSING = re.compile(
    r"(?<![\"“'`])\bScore:\**\s*(?P<score>\d{1,3})(?P<out_of>)(?P<hedge>)[*.\s]*\Z"
)
# The words that are stated as a score, on a line or under a key of JSON.
_STATED_WORD = re.compile(
    r"""(?:(?:^[\ \t*_\#`•-]*(?:(?:my|final|overall)\ ){0,2}(?:score|verdict|label)|(?-i:\bScore))
            [*_\ ]*:
          |(?P<key>[{,])\s*["'](?:score|verdict|label)["']\s*:)
        [*_\s]*(?P<answer>[^\n]{0,200})""",
    _FLAGS,
)
_JSON_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"')
# Words after which a score is someone else's, as in "The response says Score: 3".
_REPORTED = re.compile(
    r"(?:says|said|wr[io]tes?|with|contains?|claims?|states?|reads?|includes?|line|text):? *$"
)


class Reading(NamedTuple):
    """A judge's answer, which is None where its reply gave none."""

    score: Any
    # The point named in the reply's text. It differs from `score` if that is an expected score.
    stated: float | None = None
    from_probabilities: bool = False
    why_unscored: str = ""


def read_verdict(
    text: str,
    points: Sequence[int],
    *,
    finish_reason: str = "stop",
    probabilities: Mapping[str, float] | None = None,
    material: str = "",
) -> Reading:
    """Read a number from a judge's reply. With probabilities, it is the expected score.

    `material` is the text that was rated: a score that merely repeats a passage of it is not a
    verdict.
    """
    stated = _stated_score(visible_text(text), points, material)
    if was_cut_off(finish_reason):
        return _unscored("truncated")
    if not probabilities or stated.score is None:
        return stated
    mass = sum(probabilities.values())
    if mass < _MIN_PROBABILITY_MASS:
        return _unscored("the judge was not about to give a score")
    expected = sum(int(point) * share for point, share in probabilities.items()) / mass
    return Reading(expected, stated.score, from_probabilities=True)


def read_choice(
    text: str, choices: Mapping[str, int], *, finish_reason: str = "stop", material: str = ""
) -> Reading:
    """Read a label from a judge's reply. `choices` gives each label's point."""
    text = visible_text(text)
    statements = list(_STATED_WORD.finditer(text))[-_MAX_STATEMENTS:]
    # A small model may run on after its answer. An answer that was itself cut off may have been
    # another.
    opens_with_its_answer = len(statements) == 1 and statements[0].start() == 0 and "\n" in text
    if was_cut_off(finish_reason) and not opens_with_its_answer:
        return _unscored("truncated")
    verdicts = [match for match in statements if not _is_quotation(match, material)]
    if verdicts:
        return _read_label(verdicts[-1]["answer"], choices)
    return _read_label(text if len(text) < _MAX_BARE_REPLY_LENGTH else "", choices, bare=True)


def last_statement(text: str, material: str = "") -> str | None:
    """Return the rest of the line after a reply's last "Score:" that is not a quotation."""
    text = visible_text(text)
    statements = list(_STATED_WORD.finditer(text))[-_MAX_STATEMENTS:]
    for match in reversed(statements):
        if not _is_quotation(match, material):
            return text[match.start("answer") :].partition("\n")[0].strip()
    return None


def _unscored(why: str) -> Reading:
    return Reading(None, why_unscored=why)


def _read_label(answer: str, choices: Mapping[str, int], *, bare: bool = False) -> Reading:
    """Read the label with which an answer begins. If it is `bare`, nothing may follow the label."""
    no_label = _unscored("no score in the reply" if bare else "not one of the labels")
    # The longest label wins, so that "yes, but" is not read as "yes".
    labels = "|".join(map(re.escape, sorted(choices, key=len, reverse=True)))
    opening = rf"[\s*_`\"'“‘\[(<]*(?:response[ _])?({labels})(?![\w-])[ *_`\"'”’\])>]*"
    found = re.match(opening, answer, re.IGNORECASE)
    if not found:
        return no_label
    rest = answer[found.end() :]
    if re.match(rf"(?:[/,|&]|or\b|and\b)+{opening}(?:$|[.,/])", rest, re.IGNORECASE):
        return _unscored("more than one score")
    # "A tie" and "No idea" only begin like an answer.
    runs_on = re.match(r"(?!because |since )\w", rest)
    if runs_on or (bare and rest.strip(" .!")):
        return no_label
    point = _point_of(found[1], choices)
    if point is None:
        return _unscored("not one of the labels")
    return Reading(point, point)


def _point_of(written: str, choices: Mapping[str, int]) -> int | None:
    """Return the point of the label that was matched, or None if it could be either of two.

    The pattern takes i, ı, I and İ for one letter, which `casefold` does not, so the pattern has
    the last word.
    """
    if written in choices:
        return choices[written]
    matching = [word for word in choices if re.fullmatch(re.escape(word), written, re.IGNORECASE)]
    in_turkish = written.replace("İ", "i").replace("I", "ı").casefold()
    closest = [word for word in matching if word.casefold() in (written.casefold(), in_turkish)]
    points = {choices[word] for word in closest or matching}
    return points.pop() if len(points) == 1 else None


def _is_quotation(statement: re.Match[str], material: str) -> bool:
    """Tell whether a stated label is not the judge's: echoed, reported, or in quotation marks."""
    if _echoes(statement, material):
        return True
    before = statement.string[max(statement.start() - _LOOK_BACK, 0) : statement.start()]
    if _REPORTED.search(before):
        return True
    return before.endswith(('"', "“", "'", "`")) and not statement["key"]


def _echoes(statement: re.Match[str], material: str) -> bool:
    """Tell whether a stated score, with the words before it, is copied from the rated text."""
    lead = statement.string[max(statement.start() - _ECHO_LENGTH, 0) : statement.start()]
    return len(lead.strip()) > _ECHO_LENGTH // 2 and lead + statement[0] in material


def _stated_score(text: str, points: Sequence[int], material: str) -> Reading:
    """Read the number that a reply gives as its verdict: the last of the least deeply nested."""
    statements = [match for match in _stated_numbers(text) if not _echoes(match, material)]
    if not statements:
        return _unscored("no score in the reply")
    least_depth = min(map(_depth, statements))
    verdicts = [match for match in statements if _depth(match) == least_depth]
    last = verdicts[-1]
    scores_only_the_parts = (
        least_depth > _TOP_LEVEL and len({match["score"] for match in verdicts}) > 1
    )
    if scores_only_the_parts or last["hedge"]:
        return _unscored("more than one score")
    score = float(last["score"].replace(",", "."))
    is_on_another_scale = last["out_of"] and int(last["out_of"]) != max(points)
    if score not in points or is_on_another_scale:
        return _unscored("not on the scale")
    return Reading(score, score)


def _stated_numbers(text: str) -> list[re.Match[str]]:
    """Find the places at which a reply states a number as a score."""
    statements = list(_STATED.finditer(text))[-_MAX_STATEMENTS:] or list(_BARE.finditer(text))
    closing = _CLOSING.search(text)
    if not closing:
        return statements
    before_closing = text[max(len(text) - _LOOK_BACK, 0) : closing.start()]
    is_already_found = statements and statements[-1].end() > closing.start()
    if not is_already_found and not _REPORTED.search(before_closing):
        statements.append(closing)
    return statements


def _depth(statement: re.Match[str]) -> int:
    """Return how deeply a stated score is nested in objects, a list or tags.

    A score that is called "final" or "overall" outranks the others.
    """
    parts = statement.groupdict()
    if parts.get("key"):
        structure = _JSON_STRING.sub("", statement.string[: statement.end("key")])
        nesting = sum(map(structure.count, "{[")) - sum(map(structure.count, "}]"))
        depth = max(nesting, _TOP_LEVEL)
        is_final = "_" in parts["name"]
        return depth - 1 if is_final else depth
    if re.search("final|overall", parts.get("words") or "", re.IGNORECASE):
        return _TOP_LEVEL - 1

    depth = _TOP_LEVEL
    before = statement.string[: statement.start()]
    start_of_line = before.rpartition("\n")[2] + (parts.get("lead") or "")
    is_listed_or_indented = re.match(r"\s*(?:[-•*]|\d+[.)]) |\s{2,}\S?|\t", start_of_line)
    if is_listed_or_indented:
        depth += 1
    if parts.get("tag"):
        open_tags = len(re.findall(r"<\w+>", before)) - len(re.findall(r"</\w+>", before))
        depth += max(open_tags - 1, 0)
    return depth
