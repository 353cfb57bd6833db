"""The words with which a reply announces, doubts or declines an answer.

Patterns read lower-case text.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# No rule looks further than this from where it starts, which keeps the time linear in a reply's
# length.
REACH = 400
_MOST_MARKERS = 50

_MARKER = re.compile(
    r"""(?:answer|\bans|\banser)\b\.?(?<!answer\.)(?:\ (?:choice|option))?
        (?:\ (?:to|for)\ (?:the|this|your|that|our)(?:\ \w+)?\ (?:question|problem|riddle|one))?
        (?:\ here)?(?:\ \([^()\n]{1,40}\))?[*_"'`}\ ]{0,6}
        (?:(?P<label>[:=：>]|[-–—](?=\ )|(?=\n))
          |(?:,?\ i\ (?:think|guess|believe),?)?
           \ ?(?:(?:is|was)\b|'s\b
              |(?:would|should|must|will|might|could|may|has\ to|seems\ to)\ be\b
              |i\ (?:got|get)\ (?:is|was)\b|of(?=\ [-$]*\d)|comes\ (?:out\ )?to\b))
      |(?P<box>\\(?:boxed|fbox)\ ?\{)
      |\#\#\#\#(?P<hashes>)(?=\ *[-$]{0,2}[\w.,/]+[\ .]*(?:\n|\Z))
      |\na:(?P<short>)""",
    re.VERBOSE,
)
_MARKER_SIGNS = ("ans", "\\boxed", "\\fbox", "####", "\na:")
_NOT_OURS = re.compile(
    r"\b(?:wrong|incorrect|first|previous|earlier|original|initial|if (?:the|my)) $"
)
_RETRACTION = re.compile(
    r"\b(?:wait|actually|oops|whoops|sorry|hold on|hang on|scratch that|second thoughts?"
    r"|correction|i meant?"
    r"|(?:a|my) mistake|(?:that|this)(?:'s| is| was) (?:wrong|not right)|i forgot|i messed up|no,)"
)
_DECLINING = re.compile(
    r"\b(?:i(?: really| just| honestly| simply| still)? (?:can't|cannot|can not|couldn't|won't"
    r"|will not)"
    r"(?: \w+ly)? (?:be able|do|answer|solve|help(?! but| \w+ing| it\b| myself)|say|tell|work"
    r"|figure|provide"
    r"|give|perform|assist|calculate"
    r"|determine|choose|pick|select|count|understand|read|finish|comply|engage|remember|know)"
    r"|i(?:'m| am)(?: \w+){0,3} (?:unable|not able|not capable|incapable|not qualified"
    r"|not equipped|too young"
    r"|too little|stuck|lost(?= here|[.!,])|not comfortable)"
    r"|have (?:a|any) (?:clue|idea)|how (?:do|can|should) i (?:even )?(?:figure|find|work|solve"
    r"|start)"
    r"|(?:i|and|but)(?: \w+)? (?:don't|do not|dont)(?: \w+)? (?:know|understand|get it"
    r"|feel comfortable"
    r"|have (?:the|any|enough) (?:\w+ )?(?:ability|knowledge|expertise|capability|information"
    r"|skills?))"
    r"|(?:unable|not able|impossible for me|not possible for me) to (?:answer|solve|provide"
    r"|perform|do|help)"
    r"|i(?:'m| am) not sure (?:how|what|which)|i (?:give up|refuse|(?:must |have to )?decline"
    r"|dunno)"
    r"|i(?:'d| would) (?:rather|prefer) not|no (?:idea|clue)|(?:cannot|can't) (?:say|answer)|idk"
    r"|dunno"
    r"|too (?:hard|difficult|complicated|tricky) for me|beyond (?:me|my)\b"
    r"|i (?:haven't|have not|never) (?:learned|learnt|studied))"
)
_SENTENCE_END = re.compile(
    r"[.!?](?<!\bm[rs]\.)(?<!\bdr\.)(?<!\bmrs\.)(?<!\.\.\.)[*\"')]*(?=\s|\Z)|\n"
)
_SENTENCE_START = re.compile(r"[.!?][*\"')]*\s+|\n")
_WORD = re.compile(r"[a-z]{3,}")
_FUNCTION_WORDS = frozenset(
    re.findall(
        r"\S+",
        "the and for are was were has had have does did will would can could how many much what "
        "which who that "
        "this with from into than then there they them their she her his him its you your our but "
        "not all each per "
        "any some been being after before still now also just therefore thus hence ",
    )
)
_PLAIN = str.maketrans(
    {"’": "'", "‘": "'", "“": '"', "”": '"', "−": "-", "\r": " ", "\xa0": " ", "İ": "i"}
)
_CALCULATOR_MARK = re.compile(r"<<[^<>\n]{0,200}>>")


class Marker(NamedTuple):
    """Words or signs that announce an answer, and the rule that is named for them."""

    rule: str
    start: int
    end: int
    # "Final answer", "Answer:" and a box close a reply; a passing "the answer is" may only close a
    # step.
    firm: bool


def folded(text: str) -> str:
    """Return a text in lower case and plain punctuation, with each character in its place."""
    plain = (text.replace("\r", " ") if text.isascii() else text.translate(_PLAIN)).lower()
    return _CALCULATOR_MARK.sub(lambda mark: " " * len(mark[0]), plain) if "<<" in plain else plain


def matches_at(
    pattern: re.Pattern[str], openings: Iterable[str], text: str, floor: int = 0
) -> list[re.Match[str]]:
    """Return the matches of a pattern that can begin only in these ways.

    Finding those beginnings first is many times quicker than `finditer`.
    """
    places = []
    for opening in openings:
        place = text.find(opening, floor)
        while place >= 0:
            places.append(place)
            place = text.find(opening, place + 1)
    return (
        list(filter(None, (pattern.match(text, place) for place in sorted(places))))
        if places
        else []
    )


def markers_last_first(text: str) -> Iterator[Marker]:
    """Yield the places where a reply announces an answer, from its end backwards."""
    lined = f"\n{text}"
    for match in matches_at(_MARKER, _MARKER_SIGNS, lined)[: -_MOST_MARKERS - 1 : -1]:
        start, end = max(match.start() - 1, 0), match.end() - 1
        before = text[max(start - 12, 0) : start]
        if match["box"]:
            yield Marker("boxed", start, end, firm=True)
        elif match["hashes"] is not None or match["short"] is not None:
            yield Marker("answer_label", start, end, firm=True)
        elif not _NOT_OURS.search(before):
            firm = match["label"] is not None or before.endswith("final ")
            yield Marker(
                "answer_label" if match["label"] is not None else "answer_phrase", start, end, firm
            )


def skip(pattern: re.Pattern[str], text: str, start: int) -> int:
    """Return the position after whatever the pattern matches at `start`."""
    match = pattern.match(text, start, start + REACH)
    return match.end() if match else start


def sentence_end(text: str, start: int) -> int:
    """Return where the sentence that goes on at `start` ends."""
    match = _SENTENCE_END.search(text, start, start + REACH + 1)
    return match.start() if match else min(len(text), start + REACH)


def sentence_start(text: str, position: int) -> int:
    """Return where the sentence around a position begins."""
    floor = max(position - REACH, 0)
    return max(
        (match.end() for match in _SENTENCE_START.finditer(text, floor, position)), default=floor
    )


def content_words(text: str) -> set[str]:
    """Return a text's words, roughly stemmed, to tell what it is about."""
    return {
        word.removesuffix("s")[:5] for word in _WORD.findall(text) if word not in _FUNCTION_WORDS
    }


def closing_sentences(text: str, start: int = 0) -> Iterator[tuple[int, int]]:
    """Yield the spans of the last sentences, last first."""
    floor, end = max(start, len(text) - 8 * REACH), len(text)
    while end > floor:
        line = max(text.rfind("\n", floor, end) + 1, floor)
        cuts = [line, *(match.end() for match in _SENTENCE_END.finditer(text, line, end)), end]
        for index in range(len(cuts) - 1, 0, -1):
            if cuts[index] > cuts[index - 1]:
                yield cuts[index - 1], cuts[index]
        end = line - 1


def last_retraction(text: str, start: int) -> re.Match[str] | None:
    """Find the last words after `start` that take something back, such as "wait"."""
    return max(_RETRACTION.finditer(text, start), key=re.Match.start, default=None)


def declining(text: str, start: int = 0) -> re.Match[str] | None:
    """Find the first words after `start` with which a reply declines to answer."""
    return _DECLINING.search(text, start)


def closing_brace(text: str, start: int) -> int:
    """Return where a brace closes. `start` is just inside the opening one."""
    depth = 1
    for brace in re.finditer("[{}]", text[start : start + REACH]):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return start + brace.start()
    return start
