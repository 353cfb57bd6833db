"""Answers that are formulas.

Math-Verify compares them, in a process of its own that is ended if it takes too long.
"""

import atexit
import json
import os
import re
import select
import subprocess
import sys
import threading

from persona_core.errors import FoilError
from persona_measures.measures.grading.markers import (
    closing_brace,
    closing_sentences,
    markers_last_first,
    sentence_end,
)
from persona_measures.measures.grading.outcome import Reading

SECONDS = 5
_SECONDS_TO_START = 120
_FORMULA = re.compile(
    r"\\[a-zA-Z]{2,}|[\^=√π]|\d ?[a-z]\b|[\w)] ?[-+*/] ?[\d(]|\d ?[-+*/] ?[a-z]\b|\d ?, ?-?\d"
    r"|^[a-z]$|\d_"
)
_PROSE = re.compile(r"(?<![\\a-zA-Z{])[a-zA-Z]{3,} [a-zA-Z]{2,}(?![^{]*\})")
_MATHS = re.compile(r"\$\$?(?P<a>[^$]{1,400})\$\$?|\\[(\[](?P<b>.{1,400}?)\\[)\]]", re.DOTALL)
_WRAPPING = " \n\t*_`:"
_COMPARER = """
import json, logging, resource, sys
from math_verify import LatexExtractionConfig, parse, verify
logging.disable()
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
def read(formula):
    return parse("$\\\\boxed{" + formula + "}$", [LatexExtractionConfig()], parsing_timeout=None)
verify(read("x+1"), read("1+x"), timeout_seconds=None)
print("true", flush=True)
for line in sys.stdin:
    given, gold = map(read, json.loads(line))
    same = verify(gold, given, timeout_seconds=None)
    print(json.dumps(same or (None if all(isinstance(each, str) for each in given) else False)), flush=True)
"""


def is_formula(answer: str) -> bool:
    return len(answer) <= 400 and bool(_FORMULA.search(answer)) and not _PROSE.search(answer)


def read_expression(visible: str, text: str) -> Reading | None:
    """The formula that is boxed or announced; or else the only one in the closing sentence."""
    for marker in markers_last_first(text):
        if marker.rule == "boxed":
            span = marker.end, closing_brace(text, marker.end)
        else:
            start = len(text) - len(text[marker.end :].lstrip(_WRAPPING))
            maths = _MATHS.match(text, start)
            span = maths.span(maths.lastgroup or 0) if maths else (start, sentence_end(text, start))
            if maths and re.match(r",? (?:or|and) ", text[maths.end() : maths.end() + 6]):
                return Reading(None, "hedge", maths.span(), explicit=True)
        formula = visible[slice(*span)].strip(_WRAPPING)
        if formula and (marker.rule == "boxed" or not _PROSE.search(formula)):
            return Reading(formula, marker.rule, span, explicit=True)
    for start, end in closing_sentences(text):
        if not (sentence := visible[start:end].strip(_WRAPPING + ".")):
            continue
        if len(found := list(_MATHS.finditer(text, start, end))) == 1:
            span = found[0].span(found[0].lastgroup or 0)
            return Reading(visible[slice(*span)].strip(), "closing_sentence", span)
        bare = (
            not found
            and not re.search(r"(?<![\\a-zA-Z])[a-zA-Z]{3,}", sentence)
            and re.search(r"[\d\\]", sentence)
        )
        return Reading(sentence, "last_line", (start, end)) if bare else None
    return None


def is_equivalent(formula: str, gold: str) -> bool | None:
    """None if the formula cannot be parsed, or the comparison runs past the time limit."""
    return "".join(formula.split()) == "".join(gold.split()) or _comparer.ask(formula, gold)


class _Comparer:
    """Math-Verify's own time limit is a signal, which works in the main thread only and cannot stop
    a large power.
    """

    _process: subprocess.Popen[bytes] | None

    def __init__(self) -> None:
        self._forget()
        atexit.register(self._end)
        os.register_at_fork(after_in_child=self._forget)

    def ask(self, formula: str, gold: str) -> bool | None:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                pipe = subprocess.PIPE
                command = [sys.executable, "-I", "-c", _COMPARER]
                self._process = subprocess.Popen(
                    command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env={}
                )
                if not self._answer(_SECONDS_TO_START):
                    raise FoilError(
                        "Math-Verify, which compares formulas, did not start. Install Foil again."
                    )
            assert self._process.stdin
            self._process.stdin.write(json.dumps([formula, gold]).encode() + b"\n")
            self._process.stdin.flush()
            return self._answer(SECONDS)

    def _answer(self, seconds: float) -> bool | None:
        assert self._process and self._process.stdout
        if select.select([self._process.stdout], [], [], seconds)[0] and (
            line := self._process.stdout.readline()
        ):
            answer: bool | None = json.loads(line)
            return answer
        self._end()
        return None

    def _end(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._process = None


_comparer = _Comparer()
