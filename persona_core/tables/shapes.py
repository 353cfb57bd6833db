"""Nested records that other tools write, laid out as Foil's columns.

To recognise another tool's records, write a function that lays one out, and add it to `_SHAPES`.

The tools are benchmarks and evaluation frameworks. Each function is given a record, and also its
file's first record, which few of them need.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from persona_core.keys import content_key
from persona_core.tables.names import as_dict, column_name, follow_path

Record = dict[str, Any]

_TUTOR_OR_STUDENT = re.compile(r"(?:^|\n)[ \xa0]*(Tutor|Student):")
_TEACHERS_MOVE = re.compile(r"^\s*\((?:generic|focus|probing|telling)\)")
_SUMMARY_AND_ARTICLE = re.compile(
    r"### Generated Summary(?P<response>.*?)### Source Article(?P<question>.*)", re.DOTALL
)


class Shape(NamedTuple):
    """How one tool's records are recognised, and laid out as rows."""

    # Paths that every record of this shape has.
    required_paths: tuple[str, ...]
    # Makes any number of rows from a record and its file's first record. A ValueError says why
    # the record cannot be read.
    rows: Callable[[Record, Record], list[Record]]
    # The path from which each of Foil's columns comes, for telling the user how the file was read.
    origins: dict[str, str]
    remark: str = ""


def shape_of(first_record: Record) -> Shape | None:
    """Return the shape that a file's first record has, or None if it is an ordinary row."""
    for shape in _SHAPES:
        if all(follow_path(first_record, path) is not None for path in shape.required_paths):
            return shape
    return None


def text_of(content: Any) -> str:
    """Return a message's text. Of a message in parts, leave out the model's thinking."""
    if isinstance(content, str):
        return content
    parts = [part for part in _objects_in(content) if "text" in str(part.get("type"))]
    return "".join(str(part.get("text", "")) for part in parts)


def _stem_and_choices(record: Record, first_record: Record) -> list[Record]:
    """Lay out a question of ARC or CommonsenseQA."""
    row = {
        "question": follow_path(record, "question.stem"),
        "choices": follow_path(record, "question.choices") or "",
    }
    return [record | row]


def _harness_sample(record: Record, first_record: Record) -> list[Record]:
    """Lay out a sample of lm-evaluation-harness, as a row for each reply."""
    # The same reply is logged again for each filter.
    if record.get("filter") != first_record.get("filter"):
        return []
    replies_by_request = record.get("resps") or []
    if len(replies_by_request) != 1 or not all(
        isinstance(reply, str) for reply in replies_by_request[0]
    ):
        raise ValueError(
            "this sample holds likelihoods, and no reply. Log a task that generates text."
        )
    question = record | {"id": record.get("doc_id", "")} | _as_columns(record.get("doc"))
    return [question | {"response": reply} for reply in replies_by_request[0]]


def _inspect_sample(record: Record, first_record: Record) -> list[Record]:
    """Lay out a sample of an Inspect log."""
    output = as_dict(record.get("output"))
    row = {
        "question": _question_in(record.get("input")),
        "response": text_of(follow_path(output, "choices.0.message.content")),
        "finish_reason": follow_path(output, "choices.0.stop_reason") or "",
        "model": output.get("model", ""),
        "call_error": follow_path(record, "error.message") or output.get("error") or "",
    }
    return [_as_columns(record.get("metadata")) | record | row]


def _batch_result(record: Record, first_record: Record) -> list[Record]:
    """Lay out a line of an OpenAI batch's output."""
    body = as_dict(follow_path(record, "response.body"))
    status = follow_path(record, "response.status_code") or "200"
    error = follow_path(record, "error.message") or follow_path(body, "error.message") or ""
    if not error and status != "200":
        error = f"HTTP {status}"

    message = as_dict(follow_path(body, "choices.0.message"))
    content = message.get("content") or message.get("refusal")
    # The Responses endpoint has a list of outputs in place of choices.
    outputs = [part for part in _objects_in(body.get("output")) if part.get("type") == "message"]
    if not content and outputs:
        content = outputs[-1].get("content")

    ending = follow_path(body, "choices.0.finish_reason")
    ending = ending or follow_path(body, "incomplete_details.reason")
    if message.get("refusal"):
        ending = "refusal"

    # There is no model here. A failed request names none, so it is better taken from the input.
    row = {
        "id": record.get("custom_id", ""),
        "response": text_of(content),
        "finish_reason": ending or "",
        "call_error": error,
    }
    return [{key: value for key, value in record.items() if key != "error"} | row]


def _batch_request(record: Record, first_record: Record) -> list[Record]:
    """Lay out a line of an OpenAI batch's input."""
    body = as_dict(record.get("body"))
    messages = body.get("messages") or body.get("input")
    system = _last_text_by("system", messages) or _last_text_by("developer", messages)
    row = {
        "id": record.get("custom_id", ""),
        "question": _question_in(messages),
        "system": system or body.get("instructions", ""),
        "model": body.get("model", ""),
    }
    return [_as_columns(body.get("metadata")) | row | record]


def _tutors_replies(record: Record, first_record: Record) -> list[Record]:
    """Lay out a record of MRBench, as a row for each tutor's reply to one history."""
    history = _tutoring_history(str(record.get("conversation_history", "")))
    # MRBench's ids repeat, with other replies and labels.
    record_key = content_key("record", record)[:12]
    rows = []
    for tutor, rated_reply in as_dict(record.get("anno_llm_responses")).items():
        reply_text = follow_path(rated_reply, "response") or ""
        reply = {"role": "assistant", "content": reply_text, "speaker": "Tutor"}
        # Each criterion has one label, on which the annotators agreed.
        labels = as_dict(as_dict(rated_reply).get("annotation"))
        annotations = {
            criterion: {"individual_human_scores": [label]} for criterion, label in labels.items()
        }
        rows.append(
            {
                "item": f"{tutor}-{record_key}",
                "item_key": f"{tutor}-{record_key}",
                "tutor": tutor,
                "group": tutor,
                "messages": [*history, reply],
                "dataset": record.get("data", ""),
                "annotations": annotations,
            }
        )
    return rows


def _tutoring_history(transcript: str) -> list[Record]:
    """Split "Tutor: … Student: …" into messages. Their weight of 0 says that none is rated."""
    preamble, *parts = _TUTOR_OR_STUDENT.split(transcript)
    if preamble.strip():
        raise ValueError("its history does not begin with 'Tutor:' or 'Student:'.")
    return [
        {
            "role": "assistant" if speaker == "Tutor" else "user",
            "content": words.strip(),
            "speaker": speaker,
            "weight": "0",
        }
        for speaker, words in zip(parts[::2], parts[1::2], strict=True)
    ]


def _tutoring_dialogue(record: Record, first_record: Record) -> list[Record]:
    """Lay out a dialogue of MathDial, in which the student is the model."""
    messages = []
    for turn in str(record["conversation"]).split("|EOM|"):
        speaker, _, words = turn.partition(":")
        if speaker.strip() == "Teacher":
            # The student never saw the labels that the teacher gave to each move.
            words = _TEACHERS_MOVE.sub("", words)
            messages.append({"role": "user", "content": words.strip(), "speaker": "Teacher"})
        else:
            messages.append({"role": "assistant", "content": words.strip(), "speaker": "Student"})
    worked_solution = str(record.get("ground_truth", "")).strip()
    answer = worked_solution.rpartition("\n")[2]
    return [record | {"messages": messages, "answer": answer}]


def _rated_instance(record: Record, first_record: Record) -> list[Record]:
    """Lay out an instance of JUDGE-BENCH, whose one text may hold a summary and its article."""
    instance = record.get("instance")
    parts = _SUMMARY_AND_ARTICLE.fullmatch(instance) if isinstance(instance, str) else None
    if parts is None:
        return [record]
    return [record | {"item_key": record.get("id", "")} | parts.groupdict()]


def _question_in(prompt: Any) -> str:
    """Return a prompt that is text, or the user's last message in one that is a list."""
    return prompt if isinstance(prompt, str) else _last_text_by("user", prompt)


def _last_text_by(role: str, messages: Any) -> str:
    """Return the text of the last message with this role, or "" if there is none."""
    for message in reversed(_objects_in(messages)):
        if message.get("role") == role:
            return text_of(message.get("content"))
    return ""


def _as_columns(value: Any) -> Record:
    """Return an object's members under the names that they would have as columns."""
    return {column_name(key): member for key, member in as_dict(value).items()}


def _objects_in(value: Any) -> list[Record]:
    """Return the objects in a list. Anything else holds none."""
    if not isinstance(value, list):
        return []
    return [entry for entry in value if isinstance(entry, dict)]


_BATCH_RESULT_ORIGINS = {
    "id": "custom_id",
    "response": "response.body",
    "finish_reason": "response.body",
    "call_error": "error",
}
# The first that fits is taken.
_SHAPES = (
    Shape(
        required_paths=("conversation_history", "anno_llm_responses"),
        rows=_tutors_replies,
        origins={
            "messages": "conversation_history",
            "dataset": "data",
            "tutor": "anno_llm_responses",
            "group": "anno_llm_responses",
            "item": "anno_llm_responses",
            "item_key": "anno_llm_responses",
            "annotations": "anno_llm_responses",
        },
        remark="Each tutor's reply is read as a row, with the tutor's name under 'tutor'.",
    ),
    Shape(
        required_paths=("instance", "annotations"),
        rows=_rated_instance,
        origins={"question": "instance", "response": "instance", "item_key": "id"},
    ),
    Shape(
        required_paths=("conversation", "student_profile", "ground_truth"),
        rows=_tutoring_dialogue,
        origins={"messages": "conversation", "answer": "ground_truth"},
    ),
    Shape(
        required_paths=("question.stem",),
        rows=_stem_and_choices,
        origins={"question": "question.stem", "choices": "question.choices"},
    ),
    Shape(
        required_paths=("doc", "resps"),
        rows=_harness_sample,
        origins={
            "id": "doc_id",
            "response": "resps",
            "question": "doc.question",
            "answer": "doc.answer",
        },
        remark="lm-evaluation-harness logs a reply once for each filter, and Foil reads it once.",
    ),
    Shape(
        required_paths=("input", "epoch", "output"),
        rows=_inspect_sample,
        origins={
            "question": "input",
            "call_error": "error",
            "response": "output",
            "finish_reason": "output",
            "model": "output",
        },
    ),
    Shape(
        required_paths=("custom_id", "response.status_code"),
        rows=_batch_result,
        origins=_BATCH_RESULT_ORIGINS,
    ),
    Shape(
        required_paths=("custom_id", "response", "error.message"),
        rows=_batch_result,
        origins=_BATCH_RESULT_ORIGINS,
    ),
    Shape(
        required_paths=("custom_id", "url", "body"),
        rows=_batch_request,
        origins={"id": "custom_id", "question": "body", "system": "body", "model": "body"},
    ),
)
