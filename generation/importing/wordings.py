"""Prompts that differ only in their persona, read as one question."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from difflib import SequenceMatcher

from persona_core.advice import Place
from persona_core.tables import cells
from persona_core.tables.intake import Intake
from persona_core.tables.limits import TableError
from persona_core.tables.questions import QuestionLayout
from persona_core.tables.rows import FileRow
from persona_core.tables.table import CellError, TableReader

# Rows with the same value here are one question, though their prompts differ.
MATCH = "match"
# Takes a row and the wording of its prompt, and returns its question's text.
Wordings = Callable[[FileRow, str], str]
_SENTENCE = re.compile(r".+?(?:[.!?:]\s+|\n+|\Z)", re.DOTALL)
_TOKEN = re.compile(r"\s*(?:\w+|\S)")
_GAP = " …"
# With more ids than this, comparing each wording with every id would take too long.
_MAX_IDS_COMPARED = 200


def shared_sentences(tables: Iterable[TableReader]) -> Wordings:
    """Take as each question the sentences that all the prompts with one `match` have in common."""
    shared: dict[str, list[str]] = {}
    for table in tables:
        layout = QuestionLayout(table, ())
        for row in table:
            # A bad row is refused later, by the reading that counts.
            with suppress(CellError):
                sentences = _SENTENCE.findall(layout.text_of(row))
                key = cells.label(row, MATCH)
                in_this_row = {sentence.strip() for sentence in sentences}
                so_far = shared.get(key, sentences)
                shared[key] = [sentence for sentence in so_far if sentence.strip() in in_this_row]
                if not shared[key] or not key:
                    raise TableError(
                        Place(table.name, row.line),
                        f": the rows with '{key}' in '{table.spelled(MATCH)}' share no "
                        "sentence of their questions. Add a column that holds the question alone.",
                    )
    return lambda row, text: "".join(shared[cells.label(row, MATCH)]).strip()


def shared_words(tables: Iterable[TableReader], intake: Intake) -> Wordings:
    """Take as each question the words that all the prompts with one `id` have in common.

    What differs becomes a gap, as in "Describe a … from the first-person view". A prompt that reads
    like another id's is kept as a separate question, with a remark for the user in `intake`.
    """
    prompts_by_id = _prompts_by_id(tables)
    usual_words = {}
    if len(prompts_by_id) <= _MAX_IDS_COMPARED:
        usual_words = {key: _usual_words(prompts) for key, prompts in prompts_by_id.items()}

    questions: dict[tuple[str, str], str] = {}
    id_by_question: dict[str, str] = {}
    for key, prompts in prompts_by_id.items():
        by_likely_id: dict[str, list[str]] = {}
        for prompt in prompts:
            by_likely_id.setdefault(_likely_id(key, prompt, usual_words), []).append(prompt)
        for likely_id, alike in by_likely_id.items():
            question = _in_common(alike)
            if len(alike) > 1:
                # Two ids must not become one question, as they would with the same words or none.
                is_taken = id_by_question.setdefault(question, key) != key
                if is_taken or not re.search(r"\w", question):
                    question = f"{question} ({key})"
            for prompt in alike:
                questions[key, prompt] = question
            if likely_id != key:
                intake.remark(
                    f"Under the id '{key}', “{alike[0][:80]}” reads like another id's prompt. It "
                    "is kept as a question of its own, so that different prompts are not compared. "
                    "If the ids are wrong, correct them."
                )
    return lambda row, text: questions.get((cells.label(row, "id"), text), text)


def _prompts_by_id(tables: Iterable[TableReader]) -> dict[str, Collection[str]]:
    """Return each id's distinct prompts, in the order in which they come."""
    prompts: dict[str, dict[str, None]] = {}
    for table in tables:
        layout = QuestionLayout(table, ())
        for row in table:
            with suppress(CellError):
                of_this_id = prompts.setdefault(cells.label(row, "id", required=True), {})
                of_this_id[layout.text_of(row)] = None
    return dict(prompts)


def _long_words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.casefold()))


def _usual_words(prompts: Collection[str]) -> set[str]:
    """Return the long words that more than half of the prompts have."""
    counts = Counter(word for prompt in prompts for word in _long_words(prompt))
    return {word for word, count in counts.items() if 2 * count > len(prompts)}


def _likely_id(key: str, prompt: str, usual_words: dict[str, set[str]]) -> str:
    """Return the id that a prompt seems to belong to.

    It is the file's, `key`, unless the prompt lacks some of that id's usual words and has all of
    another's.
    """
    words = _long_words(prompt)
    if not usual_words or usual_words[key] <= words:
        return key
    fitting = [other for other, usual in usual_words.items() if usual and usual <= words]
    return max(fitting, key=lambda other: len(usual_words[other]), default=key)


def _in_common(prompts: list[str]) -> str:
    """Return the words that all the prompts share, with a gap wherever they differ."""
    if len(prompts) == 1:
        return prompts[0]
    tokens = _TOKEN.findall(prompts[0])
    for prompt in prompts[1:]:
        tokens = _common_tokens(tokens, _TOKEN.findall(prompt))
    return re.sub(f"(?:{_GAP})+", _GAP, "".join(tokens)).strip()


def _common_tokens(tokens: list[str], others: list[str]) -> list[str]:
    """Keep the runs of tokens that the others have too, with a gap between runs."""
    matcher = SequenceMatcher(None, [*map(str.strip, tokens)], [*map(str.strip, others)])
    kept: list[str] = []
    end_of_last_run = (0, 0)
    for start, other_start, length in matcher.get_matching_blocks():
        if (start, other_start) != end_of_last_run and kept[-1:] != [_GAP]:
            kept.append(_GAP)
        kept += tokens[start : start + length]
        end_of_last_run = (start + length, other_start + length)
    return kept
