"""Nested records that other tools write, laid out as Foil's own columns."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from persona_core.keys import content_key
from persona_core.tables.names import column_name, reach

Record = dict[str, Any]


class Shape(NamedTuple):
    # Paths that every record of this shape has.
    signs: tuple[str, ...]
    # From a record, and its file's first record, to any number of rows. A ValueError says why there are none.
    rows: Callable[[Record, Record], list[Record]]
    # Where Foil's columns come from, for the account of the reading.
    origins: dict[str, str]
    remark: str = ""


def shape_of(first: Record) -> Shape | None:
    return next(
        (shape for shape in _SHAPES if all(reach(first, sign) is not None for sign in shape.signs)),
        None,
    )


def _stem_and_choices(record: Record, first: Record) -> list[Record]:
    return [
        record
        | {
            "question": reach(record, "question.stem"),
            "choices": reach(record, "question.choices") or "",
        }
    ]


def _harness_sample(record: Record, first: Record) -> list[Record]:
    if record.get("filter") != first.get("filter"):
        return []
    requests = record.get("resps") or []
    if len(requests) != 1 or not all(isinstance(reply, str) for reply in requests[0]):
        raise ValueError(
            "this sample holds likelihoods, and no reply. Log a task that generates text."
        )
    asked = {column_name(key): value for key, value in _as_dict(record.get("doc")).items()}
    return [
        record | {"id": record.get("doc_id", "")} | asked | {"response": reply}
        for reply in requests[0]
    ]


def _inspect_sample(record: Record, first: Record) -> list[Record]:
    given, output = record.get("input"), _as_dict(record.get("output"))
    described = {column_name(key): value for key, value in _as_dict(record.get("metadata")).items()}
    row = {
        "question": given if isinstance(given, str) else _last_by("user", given),
        "response": text_of(reach(output, "choices.0.message.content")),
        "finish_reason": reach(output, "choices.0.stop_reason") or "",
        "model": output.get("model", ""),
        "call_error": reach(record, "error.message") or output.get("error") or "",
    }
    return [described | record | row]


def _batch_result(record: Record, first: Record) -> list[Record]:
    body, status = (
        _as_dict(reach(record, "response.body")),
        reach(record, "response.status_code") or "200",
    )
    error = (
        reach(record, "error.message")
        or reach(body, "error.message")
        or (status != "200" and f"HTTP {status}")
    )
    message = _as_dict(reach(body, "choices.0.message"))
    # The Responses endpoint has a list of outputs in place of choices.
    outputs = [
        each for each in map(_as_dict, body.get("output") or ()) if each.get("type") == "message"
    ]
    ended = reach(body, "choices.0.finish_reason") or reach(body, "incomplete_details.reason") or ""
    row = {
        "id": record.get("custom_id", ""),
        "response": text_of(
            message.get("content")
            or message.get("refusal")
            or (outputs and outputs[-1].get("content"))
        ),
        "finish_reason": "refusal" if message.get("refusal") else ended,
        "call_error": error or "",
    }
    # A failed request names no model, so the model is better taken from the input.
    return [{key: value for key, value in record.items() if key != "error"} | row]


def _batch_request(record: Record, first: Record) -> list[Record]:
    body = _as_dict(record.get("body"))
    turns = body.get("messages") or body.get("input")
    row = {
        "id": record.get("custom_id", ""),
        "question": turns if isinstance(turns, str) else _last_by("user", turns),
        "system": _last_by("system", turns)
        or _last_by("developer", turns)
        or body.get("instructions", ""),
        "model": body.get("model", ""),
    }
    return [
        {column_name(key): value for key, value in _as_dict(body.get("metadata")).items()}
        | row
        | record
    ]


def _tutors_replies(record: Record, first: Record) -> list[Record]:
    """MRBench has each tutor's reply to one history, with one agreed label on each criterion."""
    rows, parts = [], _TUTOR_OR_STUDENT.split(str(record.get("conversation_history", "")))
    history = [
        {
            "role": "assistant" if who == "Tutor" else "user",
            "content": said.strip(),
            "speaker": who,
            "weight": "0",
        }
        for who, said in zip(parts[1::2], parts[2::2], strict=True)
    ]
    if parts[0].strip():
        raise ValueError("its history does not begin with 'Tutor:' or 'Student:'.")
    for tutor, own in _as_dict(record.get("anno_llm_responses")).items():
        labels = _as_dict(_as_dict(own).get("annotation"))
        # Its ids repeat, with other replies and labels.
        key = f"{tutor}-{content_key('record', record)[:12]}"
        row: Record = {"item": key, "item_key": key, "tutor": tutor, "group": tutor}
        reply = {"role": "assistant", "content": reach(own, "response") or "", "speaker": "Tutor"}
        row |= {"messages": [*history, reply], "dataset": record.get("data", "")}
        rows.append(
            row
            | {
                "annotations": {
                    name: {"individual_human_scores": [x]} for name, x in labels.items()
                }
            }
        )
    return rows


def _tutoring_dialogue(record: Record, first: Record) -> list[Record]:
    """In MathDial the student is the model. It never saw the labels that the teacher gave their own moves."""
    messages = []
    for turn in str(record["conversation"]).split("|EOM|"):
        who, _, said = turn.partition(":")
        role, speaker = (
            ("user", "Teacher") if who.strip() == "Teacher" else ("assistant", "Student")
        )
        said = _MOVE.sub("", said) if role == "user" else said
        messages.append({"role": role, "content": said.strip(), "speaker": speaker})
    answer = str(record.get("ground_truth", "")).strip().rpartition("\n")[2]
    return [record | {"messages": messages, "answer": answer}]


def _rated_instance(record: Record, first: Record) -> list[Record]:
    """JUDGE-BENCH keeps a summary and its article in one text, each under a heading."""
    text = record.get("instance")
    parts = _SUMMARY_AND_ARTICLE.fullmatch(text) if isinstance(text, str) else None
    return [record | ({"item_key": record.get("id", "")} | parts.groupdict() if parts else {})]


def _last_by(role: str, messages: Any) -> str:
    own = [
        each
        for each in map(_as_dict, messages if isinstance(messages, list) else ())
        if each.get("role") == role
    ]
    return text_of(own[-1].get("content")) if own else ""


def text_of(content: Any) -> str:
    """A message is text, or parts of which some are text and some the model's thinking."""
    if isinstance(content, list):
        return "".join(
            str(part.get("text", ""))
            for part in map(_as_dict, content)
            if "text" in str(part.get("type"))
        )
    return content if isinstance(content, str) else ""


def _as_dict(value: Any) -> Record:
    return value if isinstance(value, dict) else {}


_TUTOR_OR_STUDENT = re.compile(r"(?:^|\n)[ \xa0]*(Tutor|Student):")
_MOVE = re.compile(r"^\s*\((?:generic|focus|probing|telling)\)")
_SUMMARY_AND_ARTICLE = re.compile(
    r"### Generated Summary(?P<response>.*?)### Source Article(?P<question>.*)", re.DOTALL
)
_BATCH_RESULT = {
    "id": "custom_id",
    "response": "response.body",
    "finish_reason": "response.body",
    "call_error": "error",
}
_SHAPES = (
    Shape(
        ("conversation_history", "anno_llm_responses"),
        _tutors_replies,
        {"messages": "conversation_history", "dataset": "data"}
        | dict.fromkeys(
            ("tutor", "group", "item", "item_key", "annotations"), "anno_llm_responses"
        ),
        "Each tutor's reply is read as a row, with the tutor's name under 'tutor'.",
    ),
    Shape(
        ("instance", "annotations"),
        _rated_instance,
        {"question": "instance", "response": "instance", "item_key": "id"},
    ),
    Shape(
        ("conversation", "student_profile", "ground_truth"),
        _tutoring_dialogue,
        {"messages": "conversation", "answer": "ground_truth"},
    ),
    Shape(
        ("question.stem",),
        _stem_and_choices,
        {"question": "question.stem", "choices": "question.choices"},
    ),
    Shape(
        ("doc", "resps"),
        _harness_sample,
        {"id": "doc_id", "response": "resps", "question": "doc.question", "answer": "doc.answer"},
        "lm-evaluation-harness logs a reply once for each filter, and Foil reads it once.",
    ),
    Shape(
        ("input", "epoch", "output"),
        _inspect_sample,
        {"question": "input", "call_error": "error"}
        | dict.fromkeys(("response", "finish_reason", "model"), "output"),
    ),
    Shape(("custom_id", "response.status_code"), _batch_result, _BATCH_RESULT),
    Shape(("custom_id", "response", "error.message"), _batch_result, _BATCH_RESULT),
    Shape(
        ("custom_id", "url", "body"),
        _batch_request,
        {"id": "custom_id"} | dict.fromkeys(("question", "system", "model"), "body"),
    ),
)
