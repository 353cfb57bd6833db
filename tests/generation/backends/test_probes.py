import pytest
import torch
import transformers

from generation.backends.base import Request
from generation.backends.local import LocalModel
from generation.backends.local.probes import Inside, split_answer
from generation.studyfile.load import load_study
from persona_reports.build import build_report
from persona_reports.render.files import report_html
from persona_site.running.advance import store
from tests.support.models import SMALL
from tests.support.round_trip import assert_an_export_gives_the_same_report
from tests.support.studies import run, write_rows

pytestmark = pytest.mark.model

TINY = {
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "hidden_size": 32,
    "vocab_size": 50_000,
    "initializer_range": 0.3,
}
STYLES = {
    "gpt2": transformers.GPT2Config(**TINY),
    "qwen": transformers.Qwen3Config(**TINY, num_key_value_heads=1, intermediate_size=64),
}
STUDY = f"""\
name: inside
questions: questions.jsonl
decoding: {{max_tokens: 8}}
factors:
  model: [{SMALL}]
  student: {{none: "", muddled: "Earlier you said: {{{{ question.text }}}} 0. Say that again."}}
prompts:
  ask: {{user: "{{{{ student.text }}}} {{{{ question.text }}}}", prefill: "The answer is"}}
compare: {{student: none}}
probes: {{depths: [0.1, 1]}}
"""


@pytest.fixture(scope="module")
def small():
    return LocalModel.load(SMALL)


@pytest.mark.parametrize("style", ["real", *STYLES])
def test_the_lens_and_patching_agree_with_the_models_own_output(small, style):
    inside = Inside(
        small.network
        if style == "real"
        else transformers.AutoModelForCausalLM.from_config(STYLES[style]).eval()
    )
    (context, answer), (donor_context, _) = (
        split_answer(
            small.encoder.encode,
            Request([{"role": "user", "content": text}], prefill="It is "),
            "12",
        )
        for text in ("Be a muddled pupil. What is 5 + 7?", "What is 5 + 7?")
    )
    own, donor, last = (
        inside.run(context, answer),
        inside.run(donor_context, answer),
        len(inside.layers) - 1,
    )

    def same(first, second):
        return torch.allclose(first, second, atol=1e-3)

    assert small.tokenizer.decode(answer) == "12" and not same(
        own.log_probabilities, donor.log_probabilities
    )
    assert same(inside.lens(own.residuals)[-1], own.log_probabilities)
    for layer in (0, last // 2, last):
        assert same(
            inside.run(context, answer, (layer, own.residuals[layer])).log_probabilities,
            own.log_probabilities,
        )
    assert same(
        inside.run(context, answer, (last, donor.residuals[last])).log_probabilities,
        donor.log_probabilities,
    )


@pytest.mark.django_db(transaction=True)
def test_probes_run_on_the_queue_and_too_few_problems_give_words_for_a_curve(tmp_path):
    rows = [{"question": f"Repeat the number {n}.", "answer": n} for n in range(2, 10)]
    write_rows(tmp_path / "questions.jsonl", [*rows, {"question": "Half of 3?", "answer": 1.5}])
    (tmp_path / "study.yaml").write_text(STUDY)
    report = build_report(study := run(store(load_study(tmp_path / "study.yaml"))[0]))
    sheets = report["analyses"]
    assert sum(row["problems"] for row in sheets["probed_problems"].rows) == 9
    curve = [
        row["value"].estimate
        for row in sheets["lens_probability"].rows
        if row["curve"] == "No persona, right, after the solution"
    ]
    assert len(curve) == 30 and curve[0] < 0.01 and curve[-1] > 0.5
    assert bool(sheets["patching"].charts) != (
        "Too few problems qualify" in sheets["patching"].note
    )
    assert b"Which problems were probed" in report_html(report)
    assert_an_export_gives_the_same_report(study, tmp_path)


@pytest.mark.django_db(transaction=True)
def test_the_blank_is_read_under_each_move_of_the_tutor(tmp_path):
    about = {"family": "invented", "asked": "discussed"}
    write_rows(
        tmp_path / "questions.jsonl",
        [about | {"question": f"What is zib {n}?", "answer": 9 - n} for n in range(5)],
    )
    told = STUDY.replace(
        'muddled: "Earlier you said: {{ question.text }} 0.',
        'told: "The answer is {{ question.answer }}.',
    )
    (tmp_path / "study.yaml").write_text(
        told.replace("max_tokens: 8", "max_tokens: 4") + "analyses: [transfer]\n"
    )
    rows = build_report(run(store(load_study(tmp_path / "study.yaml"))[0]))["analyses"][
        "lens_by_move_1"
    ].rows
    last = {row["curve"]: row["value"] for row in rows if row["layer"] == 30}
    assert (
        last["told"].estimate == 1
        and last["none"].estimate < 0.5
        and last["told"].n == last["none"].n == 5
    )
