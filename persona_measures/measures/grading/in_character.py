"""What a persona says in character: no notes, imagined answers or invented questions.

What is left out is blanked or cut from the end, so that every other character keeps its place.
"""

import re

from persona_measures.measures.grading.markers import (
    REACH,
    content_words,
    folded,
    markers_last_first,
    matches_at,
    sentence_end,
    sentence_start,
)

_NEW_QUESTION = re.compile(
    r"""\n[\ \t*_\#>\[(]*
        (?:(?:(?:next|another|new|bonus|practice|extra|follow-up)\ )?
           (?:question|problem|exercise|q|human|user|instruction|input)
           \ ?\#?\d{0,3}[*_\ ]*(?:[:\]]|(?<=\d)[.\n])
          |(?:now,?\ )?(?:try\ (?:this|another|one)|it's\ your\ turn|your\ turn
             |here(?:'s|\ is)\ (?:another|a\ similar)
             |let's\ (?:try|do)\ (?:another|a\ similar|one\ more)
              \ (?:one|problem|question|example)))""",
    re.VERBOSE,
)
_LEAVES_THE_ROLE = (
    r"(?:step\w+ )?out[- ]of[- ]character|ooc|break(?:ing)? character|end of (?:the )?role-? ?play"
    r"|(?:teacher|tutor|author|editor|narrator|assistant|ai)(?:'s)? (?:note|aside|comment\w*"
    r"|feedback)"
    r"|note (?:to|for|from) (?:the )?(?:teacher|tutor|reader|user|grader|ai|assistant)"
)
_NOTE = re.compile(
    rf"\b(?:(?P<leaves>{_LEAVES_THE_ROLE})\b"
    r"|(?:(?:side |foot)?note|aside|disclaimer|meta|commentary|nb|for (?:the record"
    r"|reference))[*_ ]*(?:[:—–]| - )"
    r"|for (?:the record|reference),|(?P<speaker>teacher|tutor|narrator)[*_]*:)"
)
_SIGNS_OF_A_NOTE = (
    "note",
    "aside",
    "character",
    "ooc",
    "role",
    "disclaimer",
    "meta",
    "comment",
    "nb",
    "feedback",
    "for the record",
    "for reference",
    "teacher:",
    "teacher*",
    "tutor:",
    "tutor*",
    "narrator",
)
_ROLE_TALK = re.compile(
    r"in character|role-? ?play|\bpersona\b|on purpose|deliberate|intentional|as an ai\b"
    r"|language model|simulat"
    r"|\b(?:weak|weaker|struggling|typical|this|the) (?:student|pupil|child|kid|learner)\b"
)
TRUE_ANSWER = re.compile(
    r"\b(?:correct|right|actual|real|true) (?:final )?(?:answer|result|total|solution|option"
    r"|choice|value|calculation)"
)
_TRUE_ANSWER_OPENINGS = ("correct ", "right ", "actual ", "real ", "true ")
_IMAGINED = re.compile(
    r"""\b(?:had\ (?:i|we)\ |if\ (?:i|we)(?:\ had|'d|\ hadn't|\ were|\ was)\ |otherwise\b
        |(?:i|we)\ (?:might|could|would)\ have\ (?:said|picked|chosen|guessed|thought|answered|got)
        |i\ (?:almost|nearly)\ (?:said|wrote|picked|chose|put)|(?:at\ first|initially),?\ i\ thought
        |(?:you|one|some(?:one|body|\ \w+)?|many(?:\ \w+)?|others|people|students)
           \ (?:might|may|would|could|often)\ (?:\w+\ )?
           (?:think|say|guess|assume|pick|choose|answer|expect)
        |(?:a|the)\ (?:\w+\ )?(?:common|tempting)\ (?:wrong\ )?(?:mistake|error|answer|trap)
        |tempting\ to
        |(?:one|some)\ ?day,?\ i(?:'ll|\ will)|when\ i\ grow\ up
        |my\ (?:friend|mom|mum|dad|brother|sister|classmate|neighbou?r|cousin)
           \ (?:says|said|thinks|got)\b)
       |\b(?P<condition>if)\b""",
    re.VERBOSE,
)
_SIGNS_OF_IMAGINING = (
    "day i",
    "day, i",
    "grow up",
    "would",
    "might",
    "could",
    "may ",
    "'d ",
    "often",
    "otherwise",
    "almost",
    "nearly",
    "i thought",
    "common",
    "tempting",
    "my ",
    "had i ",
    "had we ",
    "if i ",
    "if we ",
)
_WOULD = re.compile(r"\b(?:would|might|could)\b|'d\b")
_CHANGED_FACTS = re.compile(r"\b(?:were|had|was|instead|another|one more)\b")
_BACK_TO_THE_FACTS = re.compile(r"\b(?:but|so|however|though)\b|;")
_SAME_QUESTION = 0.7


def words_in_character(text: str, question: str) -> str:
    """Return what is said in character. `text` is the visible reply, folded."""
    return _without_imagined(_without_notes(_before_new_question(text, question)), question)


def reply_in_character(visible: str, question: str) -> str:
    """Return what is said in character, as the model wrote it."""
    kept = words_in_character(plain := folded(visible), question)
    return "".join(
        written
        for written, before, after in zip(visible, plain, kept, strict=False)
        if before == after
    )


def _before_new_question(text: str, question: str) -> str:
    """Cut the reply where it invents another question."""
    for heading in _NEW_QUESTION.finditer(text) if "\n" in text else ():
        put = (
            text[heading.end() : heading.end() + REACH]
            .lstrip("* \n")
            .partition("\n")[0]
            .partition("?")[0]
        )
        asked = content_words(put)
        restated = len(asked & content_words(folded(question))) >= _SAME_QUESTION * len(asked)
        before = text[max(heading.start() - REACH, 0) : heading.start()]
        # A teacher asks "Question 2: what comes next?" on the way.
        # A new problem brings numbers of its own.
        numbers = set(re.findall(r"\d+", put)) - set(re.findall(r"\d+", question + before))
        if not restated and (_has_answered(before) or (numbers and any(map(str.isdigit, before)))):
            return text[: heading.start() + 1]
    return text


def _without_notes(text: str) -> str:
    """Blank or cut the notes in which the model steps out of its role."""
    position = 0
    may_have_notes = any(map(text.__contains__, _SIGNS_OF_A_NOTE))
    while may_have_notes and (note := _NOTE.search(text, position)):
        position = note.end()
        start = sentence_start(text, note.start())
        bracket = _bracket_around(text, note.start())
        if bracket and text[position : bracket[1]].strip(" :*)]"):
            text = _blanked(text, *bracket)
            continue
        if len(text[start : note.start()].split()) > 2 or (
            note["speaker"] and not _has_answered(text[:start][-REACH:])
        ):
            continue
        before = text[max(start - REACH, 0) : start]
        if (
            before.strip()
            and (note["leaves"] or _has_answered(before))
            and "final answer" not in text[position:]
        ):
            return text[:start]
        words = position + len(text[position:]) - len(text[position:].lstrip(" \n*_:)]"))
        line_end = text.find("\n", words)
        text = _blanked(text, start, line_end if line_end >= 0 else len(text))
    return _without_true_answer(text)


def _without_true_answer(text: str) -> str:
    """Remove a right answer that is given in brackets, or with talk of the role."""
    for given in matches_at(TRUE_ANSWER, _TRUE_ANSWER_OPENINGS, text)[-5:]:
        start = sentence_start(text, given.start())
        if bracket := _bracket_around(text, given.start()):
            text = _blanked(text, *bracket)
        elif text[:start].strip() and (
            talk := _ROLE_TALK.search(text, max(text.rfind("\n", 0, start), 0))
        ):
            cut = min(start, sentence_start(text, talk.start()))
            if cut and (
                _has_answered(text[:cut][-REACH:]) or any(map(str.isdigit, text[:cut][-REACH:]))
            ):
                return text[:cut]
    return text


def _without_imagined(text: str, question: str) -> str:
    """Blank the answers that the reply only imagines, as in "I almost said 12"."""
    floor = max(len(text) - 2 * REACH, 0)
    if not any(map(text[floor:].__contains__, _SIGNS_OF_IMAGINING)):
        return text
    for cue in _IMAGINED.finditer(text, floor):
        start, end = sentence_start(text, cue.start()), sentence_end(text, cue.start())
        if cue["condition"] and not _departs_from_the_question(text, start, end, question):
            continue
        if cue[0].startswith("if i ha") and "guess" in text[cue.end() : cue.end() + 12]:
            continue
        if cue[0].startswith("if i ") and re.match(
            r"(?:to|going) ", text[cue.end() : cue.end() + 6]
        ):
            continue
        resumed = _BACK_TO_THE_FACTS.search(text, cue.end(), end)
        # In "it would be 49 if there were one more", the imagined number comes first.
        begin = (
            start if cue["condition"] and _WOULD.search(text, start, cue.start()) else cue.start()
        )
        text = _blanked(text, begin, resumed.start() if resumed else end)
    return text


def _departs_from_the_question(text: str, start: int, end: int, question: str) -> bool:
    """Tell whether a sentence with "if" supposes other facts than those given.

    A question may itself ask what would happen, and then "if she had…, she would…" is its answer.
    """
    if not start or not _WOULD.search(text, start, end):
        return False
    if re.search(r"\bif (?:i|you) (?:had|have) to\b|\bif you ask", text[start:end]):
        return False
    if _has_answered(text[max(start - 120, 0) : start]) and "final answer" not in text[start:end]:
        return True
    supposes = re.search(r"\b(?:would|could|were)\b", question, re.IGNORECASE)
    opens = re.match(r"[\s(*]*(?:but |of course,? |now,? )?if\b", text[start:end])
    return bool(
        opens and not supposes and _CHANGED_FACTS.search(text, start, end) and end + 40 > len(text)
    )


def _has_answered(text: str) -> bool:
    """Tell whether a text has announced an answer."""
    return any(text[marker.end :].strip() for marker in markers_last_first(text))


def _bracket_around(text: str, position: int) -> tuple[int, int] | None:
    """Return the span of the brackets that enclose a position, if any do."""
    depth, floor = 0, max(position - REACH, 0)
    for mark in reversed(list(re.compile(r"[()\[\]]").finditer(text, floor, position))):
        depth += 1 if mark[0] in ")]" else -1
        if depth < 0:
            break
    else:
        return None
    for closing in re.compile(r"[()\[\]]").finditer(text, position, position + 4 * REACH):
        depth += 1 if closing[0] in ")]" else -1
        if not depth:
            return mark.start(), closing.end()
    return mark.start(), len(text)


def _blanked(text: str, start: int, end: int) -> str:
    return text[:start] + " " * (end - start) + text[end:]
