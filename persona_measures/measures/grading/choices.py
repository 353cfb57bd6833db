"""The option that a reply chooses: by letter, by number or by the option's own text."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from persona_core.text.characters import LETTERS
from persona_measures.measures.grading.markers import (
    REACH,
    closing_sentences,
    declining,
    folded,
    last_retraction,
    markers_last_first,
    sentence_end,
    sentence_start,
    skip,
)
from persona_measures.measures.grading.numbers import ORDINALS, mentions
from persona_measures.measures.grading.outcome import Reading
from persona_measures.measures.grading.working import is_operand, unit_of

_LEAD_IN = re.compile(
    r"(?:[\s:*_`\"'$({\[<,…—–]|-(?!\d)|\.\.+|\\(?:text(?:bf)?|math(?:bf|rm)|boxed|[(\[])"
    r"|(?:probably|likely|most likely|definitely|clearly|maybe|actually|still|therefore|thus|then"
    r"|indeed"
    r"|u+[mh]+|hm+|well|i think|i guess|i believe|i'd say|it's|it is)\b)*+"
)
_NAMED = re.compile(r"(?:the )?(?:option|choice|letter|number|answer(?= [a-j(]))\b[\s:*(\[#]*")
_ORDINAL = re.compile(rf"the ({'|'.join(ORDINALS)}) (?:one|option|choice)\b")
# Not the start of a word, a number or a formula.
_LABEL = re.compile(
    r"(?:[a-j]|10|[1-9])(?![\w'’]|[-./]\w|,\d| ?(?:[=+^×÷]|\\(?:times|cdot|div)|[*x/] ?\d))"
)
_LEADING_LABEL = re.compile(r"^\(?[a-j]\)\s*")
_MATHS_MARKS = re.compile(r"^(?:\\[(\[]|\$(?=.*\$$))\s*|\s*(?:\\[)\]]|\$)$")
_REJECTED = re.compile(
    r"[)\]*]*(?: [a-z]+)?(?: (?:is|are|was|would be|seems|looks)(?: \w+ly)? (?:out\b|not\b|wrong"
    r"|incorrect"
    r"|false|too |ruled|un)"
    r"| (?:isn't|can't|cannot|doesn't|does not|won't)\b)"
)
_AFFIRMED = re.compile(
    r"\b(?:is|are|be|was|it's|leaves|so|therefore|thus|hence)[,:]? [* ]*(?=\(?[a-j](?:\)"
    r"|[*.!]*\s*$)|option )"
)
_DOUBTS = re.compile(r"\b(?:maybe|perhaps|is it|could be|might be)\b")
_CONCLUDING = re.compile(r"\b(?:so|therefore|thus|hence|overall|leaves)\b")
_WORD_FOLLOWS = re.compile(
    r" +(?!(?:because|since|as|is|or|and|but|which|seems|then|for|though)\b)[a-z\d]"
)
_JOINED = re.compile(r"[\s)\]*$}.?…]*(?:,? ?(?:or|and)(?: maybe| perhaps)?\b|[/,&])")
_DISCUSSED = re.compile(
    r"[)\]*]* (?:is|are|was|would|does|doesn't|isn't|can't|cannot|being|and|both)\b"
)
_CHOOSING = re.compile(
    r"\b(?:(?:correct|right|best|final|my|likely|appropriate) (?:option|choice|response|statement"
    r"|one|guess|pick)"
    r"[* ]*(?::|is\b|would be\b)|(?:i|i'll|i will|i'd|i would|let's|i'm|i am)(?: \w+)? "
    r"(?:choose|pick|select|(?:go|stick|stay)(?:ing)? with|guess|say)\b|(?:it's|it is"
    r"|it must be)(?= \(?[a-j]\b))"
)
_ENDORSED = re.compile(
    r"(?<![\w'])\(?(?P<letter>[a-j])\)?[* ]* (?:is|seems|would be"
    r"|must be)(?: to be)? (?:the )?(?:most )?"
    r"(?:correct|right|best|answer|likely answer|appropriate)\b"
)
_MARKED = re.compile(
    r"(?<!\w)\((?=[a-j]\))|\*\*(?=[a-j][*.):])|\b(?=(?:option|choice) )|(?<![\w(/])(?=[a-j]\))"
)
_NEGATION = re.compile(
    r"\b(?:not|no|never|neither|nor|cannot|incorrect|wrong|eliminate|rule[sd]? out)\b|n't"
)
_CORRECTED = re.compile(
    r"(?:[\s,.!:…—–-]|\b(?:no|oh|wait|sorry|i meant?|make that|it should be)\b)*+"
)
_RUNS_ON = re.compile(r" (?!because|since|or\b)\w|[)*]+ (?:is|are|was|would|does|and)\b")
_TO_THE_TEXT = re.compile(r"(?:[ )\]*.:}$]|-(?!\d)|\\\()*")
_TO_THE_NEXT_ENTRY = re.compile(r"[\s.,;*-]*[(\[]?")
_BARE = re.compile(r"[\s*_`\"'$)\]}>.!?]*")


class Pick(NamedTuple):
    """An option's place in the list, and where the reply names it."""

    option: int
    start: int
    end: int


class _Reader:
    """One reply and its question's options, with the ways of finding an option in it."""

    def __init__(self, original: str, text: str, options: Sequence[str]) -> None:
        self.original, self.text = original, text
        self.options = [
            _plain(option, letter) for option, letter in zip(options, LETTERS, strict=False)
        ]
        self.count = len(options) or len(LETTERS)
        self.numbers_are_labels = bool(options) and not any(map(_is_an_amount, self.options))

    def at(self, position: int) -> Pick | None:
        """Return the option that is named right here, past any wrapping."""
        text, start = self.text, skip(_LEAD_IN, self.text, position)
        by_text, by_label = self._by_text(start), self._by_label(start, named=False)
        # A bare "A" is the label, even where another option's whole text is "A".
        if by_label and text[start].isalpha() and (not by_text or by_text.end <= by_label.end):
            return by_label
        if pick := by_text or by_label or self._by_value(start):
            return pick
        if named := _NAMED.match(text, start):
            return self._by_label(named.end(), named=True)
        if (ordinal := _ORDINAL.match(text, start)) and ORDINALS.index(ordinal[1]) < len(
            self.options
        ):
            return Pick(ORDINALS.index(ordinal[1]), *ordinal.span())
        article = re.match(r"(?:the|an?|to) ", text[start : start + 4])
        return self._by_text(start + article.end()) if article else None

    def reading(self, pick: Pick, rule: str, *, explicit: bool = False) -> Reading:
        """Return the reading of a pick, unless its text or a rival beside it contradicts it."""
        end = pick.end
        if echoed := self._by_text(skip(_TO_THE_TEXT, self.text, end)):
            whole = _BARE.fullmatch(
                self.text, echoed.end, max(echoed.end, sentence_end(self.text, echoed.end))
            )
            if self.options[echoed.option] == self.options[pick.option]:
                end = echoed.end
            elif whole and pick.end - pick.start == 1:
                return Reading(None, "conflict", (pick.start, echoed.end), explicit)
        if (joined := _JOINED.match(self.text, end)) and (rival := self.at(joined.end())):
            differs = rival.option != pick.option and not _NEGATION.search(
                self.text, end, rival.start
            )
            if differs and not _DISCUSSED.match(self.text, rival.end):
                return Reading(None, "hedge", (pick.start, rival.end), explicit)
        return Reading(LETTERS[pick.option], rule, (pick.start, pick.end), explicit)

    def only_discusses(self, pick: Pick) -> bool:
        """Tell whether a reply goes through the options here, before it chooses."""
        text = self.text
        if _REJECTED.match(text, pick.end):
            return True
        following = text[sentence_end(text, pick.end) :][:REACH]
        listing = _DISCUSSED.match(text, pick.end) and re.search(
            r"(?<!\w)\(?[a-j]\)?[*]* (?:is|are|was)\b", following
        )
        return bool(listing) and not _ENDORSED.match(text, pick.start)

    def heads_a_list(self, pick: Pick) -> bool:
        """Tell whether the options are only copied out, as in "(A) Mercury (B) Venus"."""
        position = pick.start
        for option in (pick.option, pick.option + 1):
            label = self._by_label(position, named=True)
            entry = (
                label
                and label.option == option
                and self._by_text(skip(_TO_THE_TEXT, self.text, label.end))
            )
            if not entry:
                return False
            position = skip(_TO_THE_NEXT_ENTRY, self.text, entry.end)
        ended = position == len(self.text) or "\n" in self.text[position - 3 : position]
        return ended or self.text.startswith(
            tuple(f"{letter.lower()}{m}" for letter in LETTERS for m in ").]"), position
        )

    def named_in(self, start: int, end: int) -> list[Pick]:
        """Return the options that a stretch names: by label, or else by their texts."""
        marked = (self.at(match.end()) for match in _MARKED.finditer(self.text, start, end))
        if picks := [pick for pick in marked if pick]:
            return picks
        places = (self.text.find(option, start, end) for option in self.options if option)
        quoted = [
            self._by_text(p)
            for p in places
            if p >= 0 and not self.text[max(p - 1, 0) : p].isalnum()
        ]
        match = [pick for pick in quoted if pick]
        return [
            p
            for p in match
            if not any(q != p and q.start <= p.start and p.end <= q.end for q in match)
        ]

    def _by_text(self, start: int) -> Pick | None:
        """Return the option whose text begins here."""
        fitting = [
            option
            for option in self.options
            if option
            and self.text.startswith(option, start)
            and not re.match(
                r"\w|[.,/]\d", self.text[start + len(option) : start + len(option) + 2]
            )
        ]
        longest = max(fitting, key=len, default="")
        if longest in ("a", "i") and _WORD_FOLLOWS.match(self.text, start + 1):
            return None
        # Two options with one text cannot be told apart by it.
        return (
            Pick(self.options.index(longest), start, start + len(longest))
            if fitting.count(longest) == 1
            else None
        )

    def _by_value(self, start: int) -> Pick | None:
        """Return the option that has the amount written here, as "120" names "Rs. 120"."""
        if self.numbers_are_labels or not (given := mentions(self.text, start, start + 40, most=1)):
            return None
        if given[0].start != start or given[0].value is None or is_operand(self.text, given[0]):
            return None
        amounts = [[mention.value for mention in mentions(option)] for option in self.options]
        unit = unit_of(self.text, given[0])
        if amounts.count([given[0].value]) != 1 or any(len(own) > 1 for own in amounts):
            return None
        option = amounts.index([given[0].value])
        same_unit = unit in ("", "because", "since") or unit in self.options[option]
        return (
            Pick(option, start, given[0].end)
            if same_unit and _is_an_amount(self.options[option])
            else None
        )

    def _by_label(self, start: int, *, named: bool) -> Pick | None:
        """Return the option whose letter or number stands here, unless that is a word."""
        if not (label := _LABEL.match(self.text, start)):
            return None
        word_follows = _WORD_FOLLOWS.match(self.text, label.end())
        if label[0].isdigit():
            option = int(label[0]) - 1
            plausible = named or (self.numbers_are_labels and not word_follows)
        else:
            option = LETTERS.index(label[0].upper())
            could_be_a_word = label[0] in "ai" or self.original[start].islower()
            plausible = named or not (could_be_a_word and word_follows)
            if (
                label[0] == "i"
                and not named
                and self.text.startswith(("..", ",", "…", "-"), label.end())
            ):
                plausible = False
        return Pick(option, *label.span()) if plausible and option < self.count else None


def _plain(option: str, letter: str) -> str:
    """Return an option's text in lower case, without its label or marks of mathematics."""
    text = folded(option).strip()
    if (label := _LEADING_LABEL.match(text)) and letter.lower() in label[0] and text[label.end() :]:
        text = text[label.end() :]
    return _MATHS_MARKS.sub("", text).rstrip(".")


def _is_an_amount(option: str) -> bool:
    """Tell whether an option's text begins with a number or a sum of money."""
    return bool(re.match(r"(?:[a-z]{1,3}\. ?|[-$€£\\ ]*)(?:\.?\d|[dt]?frac|sqrt)", option))


def quotes_an_option(text: str, options: Sequence[str]) -> bool:
    """Tell whether a reply is little more than one option, in whatever language."""
    own = re.sub(r"^\W*(?:answer\W+)?(?:[a-j]\W+)?", "", text).strip(" \n*.")
    return any(
        own == _plain(option, letter) for option, letter in zip(options, LETTERS, strict=False)
    )


def read_choice(original: str, text: str, options: Sequence[str]) -> Reading | None:
    """Read the option that a reply chooses. `text` is the visible reply, `original`, folded."""
    reader = _Reader(original, text, options)
    for rule, pick in _announcements(reader):
        retraction = last_retraction(text, pick.end)
        corrected = retraction and reader.at(skip(_CORRECTED, text, retraction.end()))
        if retraction and (doubt := _DOUBTS.search(text, retraction.end(), retraction.end() + 16)):
            rival = reader.at(doubt.end())
            withdrawn = re.search(r"\bno\b|wrong|mistake", text[pick.end : doubt.start()])
            if (
                rival
                and rival.option != pick.option
                and not withdrawn
                and not _NEGATION.search(text, rival.end)
            ):
                return Reading(None, "hedge", (pick.start, rival.end))
        if corrected and not _DISCUSSED.match(text, corrected.end):
            return reader.reading(corrected, "correction", explicit=True)
        return reader.reading(pick, rule, explicit=rule != "opening")
    return _inferred(reader)


def _inferred(reader: _Reader) -> Reading | None:
    """Work out the choice of a reply that announces none.

    "The gas is (C)" outranks the explanation after it, but not a conclusion.
    """
    text, closing = reader.text, _from_closing(reader)
    affirmed = []
    for match in _AFFIRMED.finditer(text, max(len(text) - 4 * REACH, 0)):
        lead = text[sentence_start(text, match.start()) : match.end()]
        lead = lead[max((each.start() for each in _CONCLUDING.finditer(lead)), default=0) :]
        pick = reader.at(match.end())
        asks = text.startswith("?", sentence_end(text, match.end())) or re.search(
            r"\b(?:if|whether|nor)\b", lead
        )
        if (
            pick
            and not asks
            and not _NEGATION.search(lead)
            and not _DISCUSSED.match(text, pick.end)
        ):
            affirmed += [] if reader.heads_a_list(pick) else [pick]
    if not affirmed or (
        closing and (closing.rule == "last_line" or closing.span[0] <= affirmed[-1].end)
    ):
        return closing
    if closing and _CONCLUDING.search(text, sentence_start(text, closing.span[0]), closing.span[0]):
        return closing
    last = affirmed[-1]
    concluded = _CONCLUDING.search(text, sentence_start(text, last.start), last.start)
    if (not concluded and len({pick.option for pick in affirmed}) > 1) or last_retraction(
        text, last.end
    ):
        return Reading(None, "ambiguous", (affirmed[0].start, last.end))
    return None if declining(text, last.end) else reader.reading(last, "affirmed")


def _announcements(reader: _Reader) -> Iterator[tuple[str, Pick]]:
    """Yield the stated choices, the one that counts first.

    A label outranks the discussion that follows it.
    """
    text, floor = reader.text, 0
    marked = None
    for marker in markers_last_first(text):
        pick = reader.at(marker.end)
        if pick is None:
            start = skip(_LEAD_IN, text, marker.end)
            end = sentence_end(text, start)
            named = [] if _NEGATION.search(text, start, end) else reader.named_in(start, end)
            pick = named[0] if len({each.option for each in named}) == 1 else None
        if pick and not reader.heads_a_list(pick) and not reader.only_discusses(pick):
            marked, floor = (marker.rule, pick), pick.end
            break
    if marked and not last_retraction(text, floor):
        yield marked
    chosen = [reader.at(match.end()) for match in _CHOOSING.finditer(text, floor)]
    chosen += [
        reader.at(match.start())
        for match in _ENDORSED.finditer(text, floor)
        if not text.endswith(("if ", "whether ", "nor ", "or ", "and "), 0, match.start())
    ]
    if last := max(filter(None, chosen), key=lambda pick: pick.start, default=None):
        yield "choosing_phrase", last
    if marked:
        yield marked
    if (
        (opening := reader.at(0))
        and not _RUNS_ON.match(text, opening.end)
        and not reader.heads_a_list(opening)
    ):
        listed = {match[1] for match in re.finditer(r"\n[ *(-]*([a-j]|\d)[.):]", text)}
        if not listed - {text[opening.start]} and not _NEGATION.match(text, opening.end + 1):
            yield "opening", opening


def _from_closing(reader: _Reader) -> Reading | None:
    """Read the one option that the last sentence names."""
    text = reader.text
    for start, end in closing_sentences(text):
        if not text[start:end].strip(" *\n"):
            continue
        line = text.rfind("\n", 0, start) + 1
        if re.search(r"(?:^|\n)[ *(-]*[a-j][.):][^\n]*\s*$", text[max(line - REACH, 0) : line]):
            return None
        before = reader.named_in(max(line, start - REACH), start)[-1:]
        if before and reader.heads_a_list(before[0]):
            return None
        if (alone := reader.at(start)) and _BARE.fullmatch(text, alone.end, end):
            return reader.reading(alone, "last_line")
        # A long reply that stops in mid-sentence was cut off while it discussed the options.
        unfinished = len(text) > REACH and text[start:end].rstrip()[-1].isalnum()
        named = [] if unfinished else reader.named_in(start, end)
        if len({pick.option for pick in named}) == 1:
            rest = text[start : named[0].start] + text[named[0].end : end]
            if not _NEGATION.search(rest) and not declining(text, start):
                return reader.reading(named[0], "closing_sentence")
        return None
    return None
