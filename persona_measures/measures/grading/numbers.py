"""Numbers as people write them: with commas, signs and currency, as fractions, words or LaTeX."""

import re
from decimal import Context
from fractions import Fraction
from typing import NamedTuple

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: value for value, word in enumerate(_SMALL.split())}
_WORDS |= {word: 20 + 10 * place for place, word in enumerate(_TENS.split())}
_NAMES = {value: word for word, value in _WORDS.items()}
ORDINALS = (
    "first",
    "second",
    "third",
    "fourth",
    "fifth",
    "sixth",
    "seventh",
    "eighth",
    "ninth",
    "tenth",
)
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_PARTS = {
    "half": 2,
    "third": 3,
    "quarter": 4,
    "fourth": 4,
    "fifth": 5,
    "sixth": 6,
    "eighth": 8,
    "tenth": 10,
}
_GLYPHS = {
    "½": (1, 2),
    "⅓": (1, 3),
    "⅔": (2, 3),
    "¼": (1, 4),
    "¾": (3, 4),
    "⅕": (1, 5),
    "⅛": (1, 8),
}

_DIGIT_WORD = "|".join(_SMALL.split()[1:10])
_BELOW_100 = (
    rf"(?:(?:{'|'.join(_TENS.split())})(?:[- ](?:{_DIGIT_WORD})\b)?"
    rf"|{'|'.join(_SMALL.split()[::-1])})\b"
)
_SCALE = "(?:hundred|thousand|million|billion)"
_COMMA = r"(?:,|\{,\}|\\,|,\\!|[\u202f\u2009])"
_GROUPED = (
    rf"[1-9]\d{{0,2}}(?:(?:{_COMMA}\d{{3}}(?!\d)){{1,9}}|(?:,\d\d){{1,3}},\d{{3}}(?!\d)"
    rf"|(?: 000){{1,4}}\b)"
)
_DECIMAL = rf"(?:{_GROUPED}|\d{{1,40}})(?:\.\d{{1,40}})?"
_NUMBER = re.compile(
    rf"""(?<![\w.])
    (?=[-\d.\\$€£½⅓⅔¼¾⅕⅛]|ze|one|t(?:w|en|h[ri][er])
       |f[oi][urfv]|s(?:ix|ev)|e(?:ig|le)|n(?:in|eg)|a\ [htmb])
    (?P<sign>(?:\\?[$€£])?-(?:\\?[$€£])?|negative\ )?
    (?:(?:(?P<whole>\d{{1,9}})\ ?)?
         \\[dt]?frac\{{(?P<top>-?\d{{1,20}})\}}\{{(?P<bottom>\d{{1,20}})\}}
      |(?:(?P<whole2>\d{{1,9}})\ (?:and\ )?)?
         (?P<top2>\d{{1,20}})/(?P<bottom2>\d{{1,20}})(?![\d/]|[.,]\d)
      |(?:(?P<whole3>\d{{1,9}})\ ?)?(?P<glyph>[½⅓⅔¼¾⅕⅛])
      |(?P<hour>\d{{1,2}}):(?P<minute>\d\d)(?!\d)
      |(?P<digits>{_DECIMAL}|\.\d{{1,40}})(?P<overlong>\d*)(?P<exponent>e[-+]?\d{{1,2}}\b)?
         (?:\ (?P<scale>{_SCALE})\b|(?P<thousands>k\b))?
      |(?P<words>(?:a(?=\ {_SCALE})|{_BELOW_100})
         (?:\ {_SCALE}\b(?:,?\ (?:and\ )?{_BELOW_100})?){{0,8}}
         (?:\ point(?:\ (?:zero|{_DIGIT_WORD})\b){{1,9}})?)
         (?:[-\ ](?P<part>half|thirds?|quarters?(?=\ of|[.,!]|$)
                         |fourths?|fifths?|sixths?|eighths?|tenths?)\b)?
    )(?P<half>\ and\ a\ half\b)?""",
    re.VERBOSE,
)
# Powers, roots, ratios and algebra are never worked out: a number inside one is not what the reply
# states.
# Nor is half of "2,5" or of "1.500.000".
_UNEVALUATED_AFTER = re.compile(
    r"\}?(?: ?\^(?!\{?\\circ)|\*\*\d|[²³]|:\d| ?\\?(?:pi\b|π|sqrt|√))|(?:[,.]|\{,\})\d"
    r"|(?:[bnxyz]\b|a(?= ?[-+=]))(?! ?[$(]?\d)|[万萬千百億亿만천]"
)
_UNEVALUATED_BEFORE = re.compile(
    r"(?:\d\}? ?\^ ?[{(]?|\d\*\*|\d:|sqrt[{(]|√\(?|\d,|\{,\}|(?:\\pm|±|\+/-) ?)$"
)
_SCALED = re.compile(rf"{_SCALE}|\dk\b|\d 000")
_IN_A_NAME = re.compile(r"[a-z}]\^[{(]?$|_\{$|[a-z]-$")
_ENDS_AN_OPERAND = re.compile(r"[\d)%] *$")


# Whole numbers stay ints, which are far quicker to make and compare.
Value = int | Fraction


class Mention(NamedTuple):
    """A number in a text, and where it stands."""

    # None for what looks like a number but is not one plain value: 9^9, 2:30.
    value: Value | None
    start: int
    end: int
    in_words: bool = False
    scale: int = 1


def mentions(text: str, start: int = 0, end: int | None = None, most: int = 0) -> list[Mention]:
    """Return the numbers in a stretch of lower-case text, or only the first `most`."""
    read = []
    for match in _NUMBER.finditer(text, start, len(text) if end is None else end):
        begin, before = match.start(), text[max(match.start() - 6, 0) : match.start()]
        if before.endswith(("^", "{", "(", "-")) and _IN_A_NAME.search(before):
            continue
        value, scale = _value(match)
        if match["sign"] and _ENDS_AN_OPERAND.search(before):
            begin = match.end("sign")
        elif match["sign"] and value is not None:
            value = -value
        if _UNEVALUATED_AFTER.match(text, match.end()) or _UNEVALUATED_BEFORE.search(before):
            value = None
        read.append(Mention(value, begin, match.end(), bool(match["words"]), scale))
        if len(read) == most:
            break
    return read


def mentions_of(value: Value | None, text: str) -> list[Mention]:
    """Return the places where a text gives this value.

    A whole number has few spellings, which spares reading all the rest.
    """
    if value is None or value.denominator != 1 or value < 0:
        return [mention for mention in mentions(text) if mention.value == value]
    lead = _NAMES.get(int(value if value < 20 else value - value % 10), "hundred")
    if value >= 100 and _SCALED.search(text):
        return [mention for mention in mentions(text) if mention.value == value]
    same = []
    for spelling in {str(value), f"{int(value):,}", lead}:
        place = -1
        while (place := text.find(spelling, place + 1)) >= 0:
            if not text[max(place - 1, 0) : place].isalnum() and not text.endswith(
                (",", ".", "/"), 0, place
            ):
                same += [
                    m
                    for m in mentions(text, place, place + 40, most=1)
                    if (m.start, m.value) == (place, value)
                ]
    return same


def spelled(value: Value) -> str:
    """Write a value as a plain decimal, to at most 15 digits."""
    if value.denominator == 1:
        return str(value.numerator)
    return format(Context(prec=15).divide(value.numerator, value.denominator), "f")


def _value(match: re.Match[str]) -> tuple[Value | None, int]:
    """Return the value of a matched number, and its scale, such as a million."""
    value: Value
    scale = 1
    if digits := match["digits"]:
        if match["overlong"]:
            return None, 1
        scale = 1000 if match["thousands"] else _SCALES.get(match["scale"], 1)
        if digits.isdecimal() and not match["exponent"]:
            value = int(digits) * scale
        elif "." not in digits and not match["exponent"]:
            value = int(re.sub(r"\D", "", digits)) * scale
        else:
            value = Fraction(re.sub(r"[^\d.]", "", digits) + (match["exponent"] or "")) * scale
    elif match["words"] in _WORDS and not match["part"]:
        value = _WORDS[match["words"]]
    elif match["words"]:
        value = _from_words(match["words"]) / _PARTS.get((match["part"] or "").removesuffix("s"), 1)
    elif match["hour"]:
        return (Fraction(int(match["hour"])) if match["minute"] == "00" else None), 1
    else:
        top, bottom = _GLYPHS.get(match["glyph"]) or (
            int(match["top"] or match["top2"]),
            int(match["bottom"] or match["bottom2"]),
        )
        if not bottom:
            return None, 1
        value = int(match["whole"] or match["whole2"] or match["whole3"] or 0) + Fraction(
            top, bottom
        )
    return value + Fraction(1, 2) if match["half"] else value, scale


def _from_words(words: str) -> Fraction:
    """Return the value of a number that is written in words."""
    whole, _, decimals = words.partition(" point ")
    total = group = 0
    for word in re.findall("[a-z]+", whole):
        if word == "hundred":
            group = (group or 1) * 100
        elif word in _SCALES:
            total, group = total + (group or 1) * _SCALES[word], 0
        else:
            group += _WORDS.get(word, 0)
    return (
        total
        + group
        + Fraction("0." + "".join(str(_WORDS[word]) for word in decimals.split()) + "0")
    )
