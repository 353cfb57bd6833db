"""Replies that are not in English.

Foil cannot follow their working, so it reads only what leaves no room for doubt.
"""

import re
import unicodedata
from fractions import Fraction

from persona_core.text.characters import LETTERS
from persona_measures.measures.grading.markers import (
    REACH,
    closing_sentences,
    markers_last_first,
    sentence_end,
)
from persona_measures.measures.grading.numbers import spelled
from persona_measures.measures.grading.outcome import Reading

_ENGLISH = frozenset(
    re.findall(
        r"\S+",
        "the of and to is are was were be it its that this i i'm it's that's so she he they we "
        "you her his their "
        "my has have had will would with for not but at by from if then than there which what "
        "total answer ans "
        "each per left more times get got think know just like yes maybe um oh wait one all can "
        "don't can't or as "
        "how because ",
    )
)
_WORDS = re.compile(r"(?<![\\\w])[^\W\d_]+(?:'[a-z]+)?")
_LEAST_ENGLISH = 0.2
_ANSWER_IS = re.compile(
    r"(?:antwort|ergebnis|lösung|réponse|résultat|respuesta|resultado|risposta|risultato|resposta"
    r"|antwoord|ответ"
    r"|відповідь|odpowiedź|cevap|jawaban(?:nya)?|jibu|đáp án|svaret|vastaus|答案|答え|정답|답"
    r"|उत्तर|উত্তর|คำตอบ|الإجابة|الجواب)"
    r"(?: (?:finale?|correcte?|correcta|corretta|correta))?[* ]*"
    r"(?:(?:ist|lautet|est|es|è|é|is|to|adalah|ni|là|är|on|हैं?|هي|هو)(?!\w)|是|为|為|は|은|는|คือ"
    r"|[:：—–])"
)
_LAST_DIGIT = re.compile(r"\d\D*+\Z")
_STAGE_DIRECTION = re.compile(r"(?<!\*)\*[a-z][a-z ]+\*")
_WRAPPING = re.compile(r"(?:[\s:：*_\"'$€£¥(\[{]|\\(?:boxed|text(?:bf)?|[(\[]|\$))*")
_NUMBER = re.compile(r"[-−]?\d{1,30}(?:(?:[.,\u202f\u2009'/]|\{,\}| (?=\d{3}(?!\d)))\d{1,30}){0,9}")
_ENDS = re.compile(
    r"[ *_\"'$€£%)\]}\\]*(?:です|입니다|है)?[ .。।!！*$]*(?=\n|\Z|(?<=[.!] )|(?<=[。！।]))"
)
_UNIT = re.compile(r" ?([^\W\d_]+)")
_SCALE = re.compile(
    r"(?:mil|mio|mln|mrd|bil|bin|tausend|hundert|dutzend|duizend|tys|тыс|мил|млн|lakh|crore|ribu"
    r"|juta|elfu|triệu|ngh"
    r"|लाख|हज|करोड़|[万萬千百億亿만천억]|หมื่น|พัน|ล้าน|ألف|مليون|k$)"
)
_LETTER = re.compile(r"[a-j](?![\w'])")
_YES_NO = dict.fromkeys(("yes", "ja", "oui", "sí", "sì", "sim", "да", "tak", "是"), "yes")
_YES_NO |= dict.fromkeys(("no", "nein", "non", "não", "nee", "нет", "nie", "否"), "no")


def is_foreign(text: str, question: str) -> bool:
    """Tell whether a reply's working, or its announced answer, is not in English."""
    ending = text[-200:]
    if ending.isascii() and any(
        word in ending[-50:] for word in (" the ", " of ", " and ", " which ", "answer")
    ):
        return False
    if (announced := _ANSWER_IS.search(ending)) and not any(
        markers_last_first(ending[announced.end() :])
    ):
        return True
    # What matters is the language of the working, and not that of a farewell.
    if last_digit := _LAST_DIGIT.search(text, max(len(text) - REACH, 0)):
        ending = text[: sentence_end(text, last_digit.start())][-200:]
    words = _WORDS.findall(_STAGE_DIRECTION.sub("", ending))
    english = sum(word in _ENGLISH for word in words)
    if english >= _LEAST_ENGLISH * len(words):
        return False
    if any(not unicodedata.name(word[0], "").startswith(("LATIN", "GREEK")) for word in words):
        return True
    # Terse working, such as "apples 5 + pears 3", borrows its words from the question.
    asked = _WORDS.findall(question.lower())
    if sum(word in _ENGLISH for word in asked) >= _LEAST_ENGLISH * len(asked):
        stems = {word[:4] for word in asked}
        english += sum(word[:4] in stems for word in words if len(word) > 2)
    long_words = sum(len(word) > 1 for word in words)
    return (
        long_words > 2
        and english < _LEAST_ENGLISH * long_words
        and (not english or not ending.isascii())
    )


def read_foreign(text: str, question: str, kind: str, options: int = 0) -> Reading | None:
    """Read the last announced answer, if it stands alone and nothing after could undo it."""
    announced = [match.end() for match in _ANSWER_IS.finditer(text)] + [
        m.end for m in markers_last_first(text)
    ]
    position = max(announced, default=text.rstrip().rfind("\n") + 1)
    wrapping = _WRAPPING.match(text, position)
    start, rule = (
        wrapping.end() if wrapping else position,
        "answer_label" if announced else "last_line",
    )
    if kind == "choice":
        letter = _LETTER.match(text, start)
        if not letter or LETTERS.index(letter[0].upper()) >= (options or len(LETTERS)):
            return None
        alone = _ENDS.match(text, letter.end()) or (
            announced and text.startswith(")", letter.end())
        )
        undone = re.search(r"\b[a-j][).!]|\b[a-j]\s*$", text[letter.end() :])
        return (
            Reading(letter[0].upper(), rule, letter.span(), explicit=True)
            if alone and not undone
            else None
        )
    if kind == "yes_no":
        word = _UNIT.match(text, start)
        if (
            word
            and word[1] in _YES_NO
            and (ends := _ENDS.match(text, word.end()))
            and not text[ends.end() :].strip()
        ):
            return Reading(_YES_NO[word[1]], rule, word.span(1), explicit=True)
        return None
    if (number := _NUMBER.match(text, start)) and _stands_alone(text, number.end(), question):
        return _reading(number, rule, explicit=True)
    return None if announced else _last_result(text)


def _stands_alone(text: str, end: int, question: str) -> bool:
    """Tell whether a number ends the reply, with at most a unit that the question uses.

    Any other word might be "million" or "less".
    """
    if (unit := _UNIT.match(text, end)) and not _ENDS.match(text, end):
        if _SCALE.match(unit[1]) or unit[1] not in question.lower():
            return False
        end = unit.end()
    return bool(_ENDS.match(text, end)) and not any(map(str.isdigit, text[end:]))


def _last_result(text: str) -> Reading | None:
    """Read the last equation's result, if no other number follows it."""
    equals = text.rfind("=")
    wrapping = _WRAPPING.match(text, equals + 1)
    if equals < 0 or not wrapping or not (result := _NUMBER.match(text, wrapping.end())):
        return None
    later = list(_NUMBER.finditer(text, result.end(), result.end() + REACH))
    last = later[-1] if later else result
    unit = _UNIT.match(text, last.end())
    if any(number[0] != result[0] for number in later) or (unit and _SCALE.match(unit[1])):
        return None
    sentences = [
        span for span in closing_sentences(text, last.end()) if text[span[0] : span[1]].strip()
    ]
    return _reading(last, "last_result") if len(sentences) <= 1 else None


def _reading(number: re.Match[str], rule: str, *, explicit: bool = False) -> Reading:
    """Read a number in any country's punctuation, unless it could mean two things."""
    written = re.sub(r"[ \u202f\u2009']", "", number[0].replace("{,}", ",").replace("−", "-"))
    if fraction := re.fullmatch(r"(-?\d+)/(0*[1-9]\d*)", written):
        return Reading(
            spelled(Fraction(int(fraction[1]), int(fraction[2]))), rule, number.span(), explicit
        )
    # "1.500" and "1,500" are fifteen hundred in some countries, and one and a half in others.
    if re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", written):
        return Reading(None, "ambiguous", number.span(), explicit)
    parts = re.fullmatch(
        r"(-?\d{1,3}(?P<mark>[.,])\d{3}(?:(?P=mark)\d{3})*|-?\d+)(?:(?!(?P=mark))[.,](\d+))?",
        written,
    )
    if not parts or (parts["mark"] and parts[1].lstrip("-")[0] == "0"):
        parts = re.fullmatch(r"(-?0)()[.,](\d+)", written)
    if not parts:
        return Reading(None, "unevaluated", number.span(), explicit)
    value = Fraction(f"{re.sub('[.,]', '', parts[1])}.{parts[3] or 0}")
    return Reading(spelled(value), rule, number.span(), explicit)
