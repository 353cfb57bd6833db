"""From a judge's reply to a score, or to the reason why there is none. There is never a default."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from persona_core.text.thinking import visible_text
from persona_measures.measures.grading.outcome import was_cut_off

# Below this the model was about to say something else, and the digits' shares mean little.
_LEAST_MASS = 0.1
_ECHO_LENGTH = 20
_MOST_STATEMENTS = 100
_TOP_LEVEL = 1
_SCORE = r"""[\s*_\["'(]{0,12}(?P<score>-?\d{1,6}(?:[.,]\d+)?)
    (?:\ ?(?:/|out\ of)\ ?(?P<out_of>\d{1,6}))?(?P<hedge>\ ?(?:[-–,]|or|to)\ ?\d)?"""
_FLAGS = re.IGNORECASE | re.MULTILINE | re.VERBOSE
_STATED = re.compile(
    rf"""(?:(?:^|(?<=[.!?;)]\ ))(?P<lead>[\ \t*_\#`•-]*)
          (?P<words>(?:(?:so|thus|therefore|my|the|final|overall|contrast),?\ ){{0,4}})
          (?:score|rating|verdict)[*_\ ]*(?::|=|\ is\b:?)
        |(?P<key>[{{,])\s*["']?(?P<name>(?:final_|overall_)?(?:score|rating))["']\s*:
        |(?P<tag><(?:score|rating)>|\[\[|\[RESULT\]))
       {_SCORE}""",
    _FLAGS,
)
_BARE = re.compile(rf"\A{_SCORE}[\s*_\]\"').]*\Z", _FLAGS)
_CLOSING = re.compile(
    r"(?<![\"“'`])\bScore:\**\s*(?P<score>\d{1,3})(?P<out_of>)(?P<hedge>)[*.\s]*\Z"
)
_STATED_WORD = re.compile(
    r"""(?:(?:^[\ \t*_\#`•-]*(?:(?:my|final|overall)\ ){0,2}(?:score|verdict|label)|(?-i:\bScore))[*_\ ]*:
          |(?P<key>[{,])\s*["'](?:score|verdict|label)["']\s*:)[*_\s]*(?P<said>[^\n]{0,200})""",
    _FLAGS,
)
_JSON_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"')
_REPORTED = re.compile(
    r"(?:says|said|wr[io]tes?|with|contains?|claims?|states?|reads?|includes?|line|text):? *$"
)


class Reading(NamedTuple):
    """A judge's answer, which is None where its reply gave none."""

    score: Any
    # The point named in the reply's text, which an expected score also has.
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
    """`material` is the text that was rated: a score that merely repeats a passage of it is not a verdict."""
    stated = _stated_score(visible_text(text), points, material)
    if was_cut_off(finish_reason):
        return Reading(None, why_unscored="truncated")
    if not probabilities or stated.score is None:
        return stated
    if (mass := sum(probabilities.values())) < _LEAST_MASS:
        return Reading(None, why_unscored="the judge was not about to give a score")
    return Reading(
        sum(int(point) * share for point, share in probabilities.items()) / mass, stated.score, True
    )


def read_choice(
    text: str, choices: Mapping[str, int], *, finish_reason: str = "stop", material: str = ""
) -> Reading:
    """For a criterion whose answers are words. `choices` gives each word's point."""
    text = visible_text(text)
    statements = list(_STATED_WORD.finditer(text))[-_MOST_STATEMENTS:]
    own = [
        match["said"]
        for match in statements
        if not _echoes(match, material) and not _is_reported(match)
    ]
    read = (
        _chosen(own[-1], choices)
        if own
        else _chosen(text if len(text) < 100 else "", choices, bare=True)
    )
    # A small model may run on after its answer. An answer that was itself cut off may have been another.
    is_whole = (
        bool(statements) and statements[0].start() == 0 and len(statements) == 1 and "\n" in text
    )
    return (
        Reading(None, why_unscored="truncated")
        if was_cut_off(finish_reason) and not is_whole
        else read
    )


def last_statement(text: str, material: str = "") -> str | None:
    """Return the rest of the line after a reply's last "Score:" that is not a quotation."""
    text = visible_text(text)
    for match in reversed(list(_STATED_WORD.finditer(text))[-_MOST_STATEMENTS:]):
        if not _echoes(match, material) and not _is_reported(match):
            return text[match.start("said") :].partition("\n")[0].strip()
    return None


def _chosen(said: str, choices: Mapping[str, int], *, bare: bool = False) -> Reading:
    """The longest label wins, so that "yes, but" is not read as "yes"."""
    words = sorted(choices, key=len, reverse=True)
    label = "|".join(map(re.escape, words))
    opening = rf"[\s*_`\"'“‘\[(<]*(?:response[ _])?({label})(?![\w-])[ *_`\"'”’\])>]*"
    found = re.match(opening, said, re.IGNORECASE)
    rest = said[found.end() :] if found else ""
    if found and re.match(rf"(?:[/,|&]|or\b|and\b)+{opening}(?:$|[.,/])", rest, re.IGNORECASE):
        return Reading(None, why_unscored="more than one score")
    # "A tie" and "No idea" only begin like an answer.
    if not found or re.match(r"(?!because |since )\w", rest) or (bare and rest.strip(" .!")):
        return Reading(
            None, why_unscored="no score in the reply" if bare else "not one of the labels"
        )
    point = _point_of(found[1], choices)
    if point is None:
        return Reading(None, why_unscored="not one of the labels")
    return Reading(point, point)


def _point_of(said: str, choices: Mapping[str, int]) -> int | None:
    """Return the point of the label that was matched, or None if it could be either of two.

    The pattern takes i, ı, I and İ for one letter, which `casefold` does not, so it has the last word.
    """
    if said in choices:
        return choices[said]
    matching = [word for word in choices if re.fullmatch(re.escape(word), said, re.IGNORECASE)]
    in_turkish = said.replace("İ", "i").replace("I", "ı").casefold()
    closest = [word for word in matching if word.casefold() in (said.casefold(), in_turkish)]
    points = {choices[word] for word in closest or matching}
    return points.pop() if len(points) == 1 else None


def _is_reported(match: re.Match[str]) -> bool:
    before = match.string[max(match.start() - 200, 0) : match.start()]
    return bool(_REPORTED.search(before) or (before[-1:] in tuple("\"“'`") and not match["key"]))


def _stated_score(text: str, points: Sequence[int], material: str) -> Reading:
    statements = list(_STATED.finditer(text))[-_MOST_STATEMENTS:] or list(_BARE.finditer(text))
    if (closing := _CLOSING.search(text)) and not _REPORTED.search(
        text[-200:][: closing.start() - len(text)]
    ):
        statements += [] if statements and statements[-1].end() > closing.start() else [closing]
    own = [match for match in statements if not _echoes(match, material)]
    if not own:
        return Reading(None, why_unscored="no score in the reply")
    least = min(map(_depth, own))
    verdicts = [match for match in own if _depth(match) == least]
    last = verdicts[-1]
    # Scores for the parts, with none for the whole.
    if least > _TOP_LEVEL and len({match["score"] for match in verdicts}) > 1:
        return Reading(None, why_unscored="more than one score")
    score = float(last["score"].replace(",", "."))
    if last["hedge"]:
        return Reading(None, why_unscored="more than one score")
    if score not in points or (last["out_of"] and int(last["out_of"]) != max(points)):
        return Reading(None, why_unscored="not on the scale")
    return Reading(score, score)


def _depth(match: re.Match[str]) -> int:
    """How far a score lies beneath the verdict: in a nested object, a list or a tag. "Final score" outranks all."""
    parts, before = (
        match.groupdict(),
        match.string[: match.end("key") if match.groupdict().get("key") else match.start()],
    )
    if parts.get("key"):
        structure = _JSON_STRING.sub("", before)
        nesting = sum(map(structure.count, "{[")) - sum(map(structure.count, "}]"))
        return max(nesting, _TOP_LEVEL) - ("_" in parts["name"])
    if re.search("final|overall", parts.get("words") or "", re.IGNORECASE):
        return _TOP_LEVEL - 1
    line = before.rpartition("\n")[2] + (parts.get("lead") or "")
    listed = re.match(r"\s*(?:[-•*]|\d+[.)]) |\s{2,}\S?|\t", line)
    opened = (
        len(re.findall(r"<\w+>", before)) - len(re.findall(r"</\w+>", before))
        if parts.get("tag")
        else 0
    )
    return _TOP_LEVEL + bool(listed) + max(opened - 1, 0)


def _echoes(match: re.Match[str], material: str) -> bool:
    lead = match.string[max(match.start() - _ECHO_LENGTH, 0) : match.start()]
    return len(lead.strip()) > _ECHO_LENGTH // 2 and lead + match[0] in material
