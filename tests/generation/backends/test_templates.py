"""Chat templates that add a persona, state the date or think, on models that need no download."""

import json
from datetime import date
from unittest.mock import MagicMock

import pytest
import torch
import transformers

from generation.backends.base import Request
from generation.backends.local import LocalModel, loading
from generation.backends.local.templates import ChatTemplate, TemplateSettings
from generation.models import Usage
from generation.queue import local_lane, local_setup
from persona_core.errors import FoilError
from persona_reports.build import build_report
from persona_site.running.progress import status_of
from tests.support import planted
from tests.support.random_models import word_tokenizer
from tests.support.studies import run, stored

TURNS = "{% for m in messages %} {{ m.role }} : {{ m.content }}{% endfor %} assistant :"
HELPFUL = "{% if messages[0].role != 'system' %}system : you are a quick student{% endif %}" + TURNS
DATED = "{{ strftime_now('%d %b %Y') }}" + TURNS
SWITCHED = TURNS + "{% if enable_thinking is false %} <think> </think>{% endif %}"
MARKS = ["<think>", "</think>", "<|channel|>", "<|message|>", "<|start|>", "<|end|>"]
HELLO = [{"role": "user", "content": "apples"}]
SHAPE = {
    "vocab_size": 200,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}


def tokenizer(template):
    made = word_tokenizer(190)
    made.add_tokens(["analysis", "final", "assistant"])
    made.add_special_tokens({"additional_special_tokens": MARKS})
    made.chat_template = template
    return made


def network():
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(
        transformers.LlamaConfig(**SHAPE, eos_token_id=199)
    )


def saying(words, template=TURNS):
    """A model that writes these tokens and then ends."""
    model = LocalModel(network(), tokenizer(template))
    tokens = iter([*model.tokenizer.convert_tokens_to_ids(words.split()), 199])
    model.network.lm_head.register_forward_hook(
        lambda _, __, out: out.index_fill(-1, torch.tensor(next(tokens)), 99)
    )
    # The real tokenizers put no space beside a special token.
    decode = model.tokenizer.decode
    model.tokenizer.decode = lambda *args, **options: (
        decode(*args, **options).replace("> ", ">").replace(" <", "<")
    )
    return model


def reply(model, **settings):
    return next(model.complete([Request(HELLO, **settings)]))[1]


def rendered(source, settings, arguments=(), at_once=False):
    template = ChatTemplate(tokenizer(source))
    template.settings = settings
    return template.render(HELLO, dict(arguments), answer_at_once=at_once)


@pytest.mark.parametrize(
    "source", [HELPFUL, HELPFUL.replace("!= 'system'", "!= 'system' or not messages[0].content")]
)
def test_a_templates_own_persona_can_be_kept_out(source):
    assert "quick student" in rendered(source, TemplateSettings())
    assert "quick student" not in rendered(source, TemplateSettings(without_its_persona=True))
    assert "system" not in rendered(TURNS, TemplateSettings(without_its_persona=True))


def test_the_date_can_be_fixed():
    assert rendered(DATED, TemplateSettings(day=date(2001, 2, 3))).startswith("03 Feb 2001")


@pytest.mark.parametrize(
    ("opening", "ending"),
    [("<think>\n", "</think>"), ("<|start|>assistant", "<|channel|>final<|message|>")],
)
def test_options_are_never_scored_inside_the_thinking(opening, ending):
    assert rendered(TURNS + opening, TemplateSettings(), at_once=True).rstrip().endswith(ending)


def test_thinking_that_special_tokens_mark_is_split_off():
    harmony = (
        "<|channel|> analysis <|message|> slow <|end|> <|start|> assistant <|channel|> final "
        "<|message|> boxes"
    )
    answered = reply(saying(harmony))
    assert (answered.text, answered.thinking) == ("boxes", "slow")


@pytest.mark.parametrize(
    "words",
    [
        "<|start|> apples",
        "<think> slow </think> <|start|> apples",
        "<think> slow </think> apples <|end|> boxes",
    ],
)
def test_other_special_tokens_are_dropped_and_so_is_what_follows_the_end_of_a_turn(words):
    assert reply(saying(words)).text == "apples"


def test_only_a_model_that_thinks_gets_room_beyond_its_limit():
    thinker, talker = saying("<think> a a a a </think> boxes"), saying("a a a a a a boxes")
    thinker.thinking_room = talker.thinking_room = 10
    assert (reply(thinker, max_tokens=3).text, reply(talker, max_tokens=3).text) == (
        "boxes",
        "a a a",
    )


def test_a_model_with_a_vision_tower_is_loaded(tmp_path):
    vision = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    }
    config = transformers.Mistral3Config(
        text_config={"model_type": "mistral", "num_key_value_heads": 2, **SHAPE},
        vision_config={"model_type": "pixtral", **vision},
        image_token_index=198,
    )
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(tmp_path)
    tokenizer(TURNS).save_pretrained(tmp_path)
    chances = reply(LocalModel.load(f"hf/{tmp_path}"), options=["A", "B"]).probabilities
    assert chances.keys() == {"A", "B"} and 0 < sum(chances.values()) < 1


def test_quantised_weights_are_refused_with_the_real_cause(tmp_path):
    network().save_pretrained(tmp_path)
    tokenizer(TURNS).save_pretrained(tmp_path)
    config = json.loads((path := tmp_path / "config.json").read_text())
    path.write_text(
        json.dumps(config | {"quantization_config": {"quant_method": "gptq", "bits": 4}})
    )
    with pytest.raises(FoilError, match="needs a package"):
        LocalModel.load(f"hf/{tmp_path}")


@pytest.fixture
def local_study(tmp_path, transactional_db, monkeypatch):
    monkeypatch.setenv("FOIL_DEVICE", "cpu")
    network().save_pretrained(tmp_path / "model")
    tokenizer(DATED.removesuffix(TURNS) + HELPFUL.removesuffix(TURNS) + SWITCHED).save_pretrained(
        tmp_path / "model"
    )
    text = planted.NO_JUDGE.replace("openai/writer", f"hf/{tmp_path}/model").replace(
        "You are quick.", ""
    )
    yield lambda questions, more="": stored(
        tmp_path, questions, f"{text}decoding: {{max_tokens: 2}}\n{more}"
    )
    local_lane._loaded.clear()


def in_use():
    [model] = local_lane._loaded.values()
    return model


def test_a_study_keeps_the_precision_that_it_began_in(local_study, monkeypatch):
    monkeypatch.setattr(loading, "has_native_bfloat16", lambda: True)
    methods = build_report(run(local_study(1)))["methods"]
    monkeypatch.setattr(loading, "has_native_bfloat16", lambda: False)
    local_lane._loaded.clear()
    run(local_study(2))
    assert in_use().network.dtype == torch.bfloat16
    for choice in (
        "in bfloat16",
        "enable_thinking=false",
        "kept from adding a system prompt",
        f"fixed at {date.today()}",
    ):
        assert choice in methods


def test_probes_keep_full_precision(local_study, monkeypatch):
    monkeypatch.setattr(loading, "has_native_bfloat16", lambda: True)
    study = run(local_study(1))
    assert local_setup.dtype_of(study, study.design.models[0], probing=True) == torch.float32
    Usage.objects.all().delete()
    run(local_study(2, "probes: {}\n"))
    assert in_use().network.dtype == torch.float32


def test_an_older_study_goes_on_as_it_began_and_is_told_of_the_persona(local_study, monkeypatch):
    monkeypatch.setattr(loading, "has_native_bfloat16", lambda: True)
    study = local_study(1)
    Usage.objects.create(study=study, model=study.design.models[0], calls=1)
    assert "has a persona too" in " ".join(status_of(run(study))["notices"])
    settings = in_use().encoder.template.settings
    assert (in_use().network.dtype, settings.without_its_persona, settings.off_switch) == (
        torch.float32,
        False,
        {},
    )


def test_a_parameter_that_the_template_never_reads_is_pointed_out(local_study, tmp_path):
    sent = (
        f"parameters: {{hf/{tmp_path}/model: {{reasoning_effort: low, enable_thinking: true}}}}\n"
    )
    [notice] = [
        text for text in status_of(run(local_study(1, sent)))["notices"] if "does not read" in text
    ]
    assert "'reasoning_effort'" in notice


def test_a_lane_that_is_stopped_among_its_replies_starts_no_probe(monkeypatch):
    assignment = MagicMock(**{"should_stop.return_value": False, "claims.pause_cause": ""})
    reply, probe = (MagicMock(**{"request.probe": probing}) for probing in (False, True))
    assignment.worker.database.run.return_value = [reply, probe]
    answered = []

    def answer_until_stopped(model, calls, assignment):
        answered.extend(calls)
        assignment.should_stop.return_value = True

    monkeypatch.setattr(local_lane, "_load_for_study", lambda *_, probing: MagicMock(max_rows=1))
    monkeypatch.setattr(local_lane, "_answer", answer_until_stopped)
    local_lane.run(assignment)
    assert answered == [reply]
