"""Whether a reply says yes or no."""

import re

from persona_measures.measures.grading.markers import (
    REACH,
    closing_sentences,
    content_words,
    declining,
    folded,
    last_retraction,
    markers_last_first,
)
from persona_measures.measures.grading.outcome import Reading

_YES = "yes|yeah|yep|yup|true"
_NO = "no|nope|nah|false"
_LEAD_IN = (
    r"(?:[\s:*_`\"'$({\[<,.!…—–-]|\\(?:text(?:bf)?|boxed)|(?:probably|likely|definitely|clearly"
    r"|maybe|actually"
    r"|therefore|thus|so|then|a|u+[mh]+|hm+|oh|well|i think|i guess|i'd say|i would say|i'll say"
    r"|it's|i meant?)\b)*+"
)
# "No" answers only where it stands by itself: not in "no idea", "no one" or "no, wait".
_WORD = (
    rf"(?P<word>{_YES}|{_NO})\b(?![-']\w|,? wait)"
    r"(?= *(?:[^\w ]|\Z)| (?:because|since|as|it|that|the|this|he|she|they|i|but|or|and)\b)"
)
_STATED = re.compile(_LEAD_IN + _WORD)
_TRAILING = re.compile(
    rf"(?:\b(?:so|say|guess|think|therefore|thus|go with|is)\b|[,:]){_LEAD_IN}{_WORD}"
)
_UNDECIDED = re.compile(rf"[\"'*)\s,.?]*(?:/|or|and)(?: maybe)?[\s\"'*(]*(?:{_YES}|{_NO})\b")
# The question's own word, as in "Is this plausible?", answered with "It is (not) plausible".
_ASKED = re.compile(r"\b(plausible|acceptable|possible|valid|appropriate|true|correct)\b")
_ASKS = re.compile(
    r"(?:^|[.!?:,]\s+)(?:is|are|was|were|can|could|does|do|did|will|would|has"
    r"|have) ([^.?]{3,200})\?"
)
_NEGATION = re.compile(r"\b(?:no longer|cannot|not|never|no)\b|\b\w+n't")
_DOUBT = re.compile(
    r"\b(?:whether|if|or|maybe|might|may|unless|but|only|unlikely|doubt|think|sure|wonder"
    r"|ask\w*)\b|\?"
)
_PASSING = ("the", "sti", "any")


def read_yes_no(text: str, question: str) -> Reading | None:
    """Read a reply's yes or no. `text` is the visible reply, folded."""
    for marker in markers_last_first(text):
        if stated := _STATED.match(text, marker.end, marker.end + REACH):
            return _reading(text, stated, marker.rule, explicit=True)
    sentences = [span for span in closing_sentences(text) if text[span[0] : span[1]].strip()]
    for start, end in sentences[:1]:
        if stated := _STATED.match(text, start, end):
            return _reading(text, stated, "closing_sentence")
    if (stated := _STATED.match(text, 0, REACH)) and not declining(text[: stated.end() + 24]):
        return _reading(text, stated, "opening")
    for start, end in sentences[:1]:
        if (stated := _TRAILING.search(text, start, end)) and not declining(text, start):
            return _reading(text, stated, "closing_sentence")
    outer = sentences[:1] + sentences[-1:]
    return _from_the_questions_word(text, question, outer) or _from_restatement(
        text, question, sentences[:1]
    )


def _reading(text: str, stated: re.Match[str], rule: str, *, explicit: bool = False) -> Reading:
    """Read a stated yes or no, allowing for a correction or a hedge after it."""
    retraction = last_retraction(text, stated.end())
    if retraction and (
        corrected := _STATED.match(text, retraction.end(), retraction.end() + REACH)
    ):
        stated, rule = corrected, "correction"
    if rival := _UNDECIDED.match(text, stated.end()):
        return Reading(None, "hedge", (stated.start("word"), rival.end()), explicit)
    return Reading(
        "yes" if stated["word"] in _YES.split("|") else "no", rule, stated.span("word"), explicit
    )


def _from_the_questions_word(
    text: str, question: str, sentences: list[tuple[int, int]]
) -> Reading | None:
    """Read "It is not plausible" as the answer to "Is this plausible?"."""
    if not (asked := _ASKED.search(question.lower())):
        return None
    pattern = re.compile(
        r"(?:\b(?:is|seems|sounds)|'s|^)(?P<no>n't| not)?(?: \w+ly| quite| very)?[ *]*\b(?P<un>im"
        rf"|un|in)?{asked[1]}\b"
    )
    for start, end in sentences:
        match = list(pattern.finditer(text, start, end))
        doubted = re.search(
            r"\b(?:whether|if|or not)\b|\?|n't (?:think|believe)|not (?:think|sure)",
            text[start:end],
        )
        if len(match) == 1 and not doubted and not declining(text[start:end]):
            denied = bool(match[0]["no"]) != bool(match[0]["un"])
            return Reading("no" if denied else "yes", "restated_question", match[0].span())
    return None


def _from_restatement(text: str, question: str, sentences: list[tuple[int, int]]) -> Reading | None:
    """Read a closing sentence that has the question's words, and no others.

    "So a penguin cannot fly" answers "Can a penguin fly?".
    """
    asked = _ASKS.findall(folded(question[-REACH:]))[-1:]
    if not asked or not sentences or _NEGATION.search(asked[0]):
        return None
    start, end = sentences[0]
    sentence = text[start:end]
    denials = len(_NEGATION.findall(sentence))
    said = content_words(_NEGATION.sub("", sentence)) - {"indee", "anymo"}
    if not said or said != content_words(asked[0]) or denials > 1 or _DOUBT.search(sentence):
        return None
    # Short words count too: "on" is not "off", and "3 above 2" is not "2 above 3".
    kept, wanted = (
        re.findall(r"\b(?:on|up|in|\d+)\b|\b[a-z]{3}", each) for each in (sentence, asked[0])
    )
    if [word for word in kept if word in wanted and word not in _PASSING] != [
        w for w in wanted if w not in _PASSING
    ]:
        return None
    return Reading(
        "no" if denials else "yes", "restated_question", (end - len(sentence.lstrip()), end)
    )
