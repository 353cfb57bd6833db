"""Conversations in files."""

import json

import pandas as pd
import pytest

from generation.importing.options import ImportOptions
from generation.importing.responses import read_responses
from generation.importing.writing import import_responses
from generation.models import Item
from generation.pipeline.context import question_shown
from generation.queue.states import find_study
from persona_core.errors import FoilError
from persona_core.text.conversations import apart_from_history, readable
from persona_measures.rubrics import load_rubric
from tests.support import planted, round_trip
from tests.support.campaigns import exported
from tests.support.round_trip import import_study
from tests.support.studies import imported, run, stored, write_rows

pytestmark = pytest.mark.django_db
SAID = [
    ("system", "Be Zoë."),
    ("user", "Hi"),
    ("assistant", 'It\'s "me",\nhello'),
    ("user", "2+2?"),
    ("assistant", "5"),
]
CHAT = [{"role": role, "content": content} for role, content in SAID]
SHOWN = 'Assistant: It\'s "me",\n  hello\n\nUser: 2+2?\n\nAssistant: 5'
SINGLE = load_rubric("persona-fidelity")
SHARE_GPT = {"system": "system", "user": "human", "assistant": "gpt"}


def read(path, name="chat", **options):
    import_responses(path, ImportOptions(name, **options))
    return find_study(name)


def through_parquet(path):
    pd.DataFrame({"messages": [CHAT]}).to_parquet(path)
    pd.read_parquet(path).to_csv(path, index=False)


@pytest.mark.parametrize(
    "save",
    [
        lambda path: write_rows(path, [{"messages": CHAT}]),
        lambda path: write_rows(path, [{"prompt": "Hi", "messages": CHAT, "response": "5"}]),
        lambda path: write_rows(
            path, [{"conversations": [{"from": SHARE_GPT[r], "value": c} for r, c in SAID]}]
        ),
        lambda path: write_rows(
            path,
            [
                {
                    "messages": [
                        {"role": r, "content": [{"type": "text", "text": c}]} for r, c in SAID
                    ]
                }
            ],
        ),
        lambda path: pd.DataFrame({"messages": [CHAT]}).to_parquet(path),
        lambda path: pd.DataFrame({"messages": [CHAT]}).to_csv(path),
        lambda path: pd.DataFrame({"Messages": [json.dumps(CHAT)]}).to_csv(
            path, sep=";", encoding="utf-16"
        ),
        through_parquet,
    ],
)
def test_messages_however_they_were_saved(tmp_path, save):
    save(path := tmp_path / "chat")
    [row] = exported(study := read(path), "responses")
    assert (row["question"], row["response"], row["messages"]) == ("Hi", "5", CHAT)
    assert readable(study.trials.get().shown()) == SHOWN


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([{"role": "student", "content": "Hm"}], "line 2.*the role 'student'"),
        ([{"role": "user", "text": "Hm"}], "line 2.*no 'content'"),
        ([{"role": "user", "content": "Hm"}], "line 2.*no message by the assistant"),
        ('[{"role": "user", "con', "line 2.*not a list of messages"),
        (CHAT * 401, "past the limit of 2,000 messages"),
    ],
)
def test_bad_messages_are_refused_with_their_line(tmp_path, messages, cause):
    with pytest.raises(FoilError, match=cause):
        list(
            read_responses(
                write_rows(tmp_path / "chat", [{"messages": CHAT}, {"messages": messages}])
            )
        )


def test_another_conversation_with_the_same_ending_is_not_taken_for_a_stored_one(tmp_path):
    read(write_rows(tmp_path / "chat", [{"messages": CHAT}]))
    assert read(tmp_path / "chat").trials.count() == 1
    with pytest.raises(FoilError, match="already holds a different reply"):
        read(write_rows(tmp_path / "chat", [{"messages": [*CHAT[:3], CHAT[1], CHAT[4]]}]))


def test_a_history_with_a_next_turn_from_each_model_is_one_history_in_a_pair(tmp_path):
    rows = [{"messages": CHAT[:4], "response": text, "tutor": text} for text in ("4", "5")]
    study = imported(tmp_path, rows, factors=["tutor"], pair=("tutor", ["4", "5"]))
    history, turns = apart_from_history((item := Item.objects.with_texts().get()).responses)
    assert (len(history.turns), turns, question_shown(study.design, SINGLE, item)) == (
        3,
        ["4", "5"],
        "",
    )


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    "row",
    [
        {"messages": CHAT},
        {"conversation_a": CHAT, "conversation_b": [*CHAT, *CHAT[1:3]]},
        {"messages": CHAT[:3]},
    ],
)
def test_an_export_keeps_every_turn(tmp_path, row, form):
    study = imported(tmp_path, [row], rubric=SINGLE if "messages" in row else None)
    import_study(round_trip.exported(study, tmp_path, form), "copy")
    original, copy = (
        [(i.key, i.responses) for i in each.items.all()]
        + [row["messages"] for row in exported(each, "responses")]
        for each in (study, find_study("copy"))
    )
    assert copy == original and all(messages in original for messages in row.values())


@pytest.mark.django_db(transaction=True)
def test_a_study_with_steps_exports_them_all_and_still_shows_its_last_reply(tmp_path, scripted):
    scripted(lambda asked: f"Reply {len(asked['messages'])}")
    text = planted.NO_JUDGE.replace(
        "prompts:", "steps: [solve, again]\nprompts:\n  again: {user: Sure?}"
    )
    import_study(round_trip.exported(study := run(stored(tmp_path, 1, text)), tmp_path), "copy")
    for each in (study, find_study("copy")):
        assert [m["content"] for m in exported(each, "responses")[0]["messages"][2:]] == [
            "Reply 2",
            "Sure?",
            "Reply 4",
        ]
        assert each.items.first().responses == ["Reply 4"] * 2


def test_mathdial_as_it_is(reference_data):
    study = read(reference_data / "mathdial/dialogues.jsonl")
    rows = exported(study, "responses")
    assert (len(rows), study.questions.count(), sum(len(row["messages"]) for row in rows)) == (
        294,
        194,
        3499,
    )
    assert rows[0]["answer"] == "500" and not any(
        "(probing)" in str(row["messages"]) for row in rows
    )
    assert {note["speaker"] for row in rows for note in row["message_notes"]} == {
        "Teacher",
        "Student",
    }


def test_mtbench_and_mrbench_as_pairs(reference_data):
    assert read(reference_data / "alttest/mtbench/prompts.json").items.count() == 120
    item = Item.objects.get(key="82__gpt-3.5-turbo__llama-13b__1")
    assert item.first.question.text.startswith("Draft a") and [
        len(each.turns) for each in item.responses
    ] == [3, 3]
    study = read(
        reference_data / "mrbench/MRBench_V2.json",
        "mr",
        factors=["tutor"],
        pair=("tutor", ["GPT4", "Expert"]),
    )
    pairs = [apart_from_history(item.responses) for item in study.items.of("pair").with_texts()]
    assert len(pairs) == 200 and all(
        history.turns[0].speaker and len(turns) == 2 for history, turns in pairs
    )
