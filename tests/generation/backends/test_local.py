import copy
import json
from dataclasses import replace

import pytest
import torch
import transformers

from generation.backends.base import Failure, Request
from generation.backends.local import LocalModel
from generation.backends.local.loading import dtype_for
from generation.backends.local.prefixes import shared_prefix_lengths
from generation.backends.local.sampling import next_tokens
from persona_core.errors import FoilError
from tests.support.models import ENCODER_DECODER, SMALL

pytestmark = pytest.mark.model

PERSONAS = [
    "You are a quick and confident mathematics student who never wastes a word.",
    "You are a pupil who finds mathematics very hard, counts on your fingers and often loses the "
    "thread.",
]
QUESTIONS = [
    "What is 2 + 3?",
    "Name the capital of France in one word.",
    "Is a whale a fish? Say why or why not.",
]


def ask(question, persona="", **settings):
    system = [{"role": "system", "content": persona}] if persona else []
    return Request([*system, {"role": "user", "content": question}], **settings)


def mixed_requests(**settings):
    return [ask(q, p, **settings) for p in PERSONAS for q in QUESTIONS] + [
        ask("Hi", "Be brief.", **settings)
    ]


def results(model, requests):
    return [result for _, result in sorted(model.complete(requests), key=lambda pair: pair[0])]


def plain_text(model, request):
    tokens = torch.tensor([model.encoder.encode(request).tokens])
    output = model.network.generate(
        tokens,
        attention_mask=torch.ones_like(tokens),
        do_sample=False,
        max_new_tokens=request.max_tokens,
    )[0]
    written = output if model.network.config.is_encoder_decoder else output[tokens.shape[1] :]
    return model.tokenizer.decode(written, skip_special_tokens=True)


@pytest.fixture(scope="module")
def small():
    return LocalModel.load(SMALL)


@pytest.fixture(scope="module")
def flan():
    return LocalModel.load(ENCODER_DECODER)


def with_template(small, template):
    tokenizer = copy.deepcopy(small.tokenizer)
    tokenizer.chat_template = template
    return LocalModel(small.network, tokenizer)


def test_the_fast_path_writes_the_plain_paths_greedy_text(small, monkeypatch):
    monkeypatch.setattr("generation.backends.local.batches._SPARE_TOKENS", 3)
    requests = [replace(r, max_tokens=8 + 2 * index) for index, r in enumerate(mixed_requests())]
    assert [reply.text for reply in results(small, requests)] == [
        plain_text(small, r) for r in requests
    ]


def test_the_fast_path_gives_the_plain_paths_option_probabilities(small):
    requests = mixed_requests(options=["1", "2", "3"], prefill="Score:")
    for request, reply in zip(requests, results(small, requests), strict=True):
        opening = small.tokenizer.apply_chat_template(
            request.messages, tokenize=False, add_generation_prompt=True
        )
        spelled = [
            small.tokenizer(f"{opening}Score: {option}")["input_ids"] for option in request.options
        ]
        with torch.no_grad():
            plain = small.network(torch.tensor([spelled[0][:-1]])).logits[0, -1].softmax(-1)
        expected = [plain[tokens[-1]].item() for tokens in spelled]
        assert list(reply.probabilities.values()) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "config",
    [
        transformers.GPT2Config(n_layer=2, n_head=2, n_embd=32, initializer_range=0.5),
        transformers.MistralConfig(
            num_hidden_layers=2,
            num_attention_heads=2,
            num_key_value_heads=1,
            hidden_size=32,
            intermediate_size=64,
            sliding_window=12,
            initializer_range=0.5,
            vocab_size=50_000,
        ),
    ],
    ids=["absolute positions", "sliding window"],
)
def test_other_architectures_match_their_plain_path(small, config):
    torch.manual_seed(0)
    model = LocalModel(
        transformers.AutoModelForCausalLM.from_config(config).eval(), small.tokenizer
    )
    requests = mixed_requests(max_tokens=6)
    assert [reply.text for reply in results(model, requests)] == [
        plain_text(model, r) for r in requests
    ]


def test_an_encoder_decoder_model_generates_and_scores(flan):
    requests = mixed_requests(max_tokens=12)
    assert [reply.text for reply in results(flan, requests)] == [
        plain_text(flan, r) for r in requests
    ]
    question = "Which is an animal?\n(A) table\n(B) dog\n(C) spoon"
    [reply] = results(flan, [ask(question, options=["A", "B", "C"], prefill="Answer:")])
    tokens = flan.tokenizer(f"{question}\n\nAnswer:", return_tensors="pt")
    with torch.no_grad():
        plain = (
            flan.network(**tokens, decoder_input_ids=torch.tensor([[0]])).logits[0, 0].softmax(-1)
        )
    expected = plain[[flan.tokenizer(letter)["input_ids"][0] for letter in "ABC"]].tolist()
    assert list(reply.probabilities.values()) == pytest.approx(expected, abs=1e-4)


def test_a_sample_depends_on_its_seed_and_not_on_its_batch(small):
    request = ask(
        "Invent a story.", PERSONAS[0], max_tokens=10, temperature=1.0, top_p=0.95, seed=5
    )
    [alone] = results(small, [request])
    together = results(small, [replace(request, seed=6), *mixed_requests(max_tokens=3), request])
    assert together[-1].text == alone.text != together[0].text


def test_sampling_follows_the_nucleus_of_the_distribution():
    draws = [(index + 0.5) / 1000 for index in range(1000)]
    logits = torch.tensor([0.1, 0.5, 0.3, 0.1]).log().repeat(1000, 1)
    assert next_tokens(logits, [1] * 1000, [1] * 1000, draws).bincount().tolist() == [
        100,
        500,
        300,
        100,
    ]
    assert next_tokens(logits, [1] * 1000, [0.7] * 1000, draws).bincount().tolist() == [0, 625, 375]


@pytest.mark.parametrize(
    "on_system", ["{{ raise_exception('no system role') }}", ""], ids=["raises", "drops"]
)
def test_a_template_without_a_system_role_still_gets_the_persona(small, on_system):
    turn = f"{{% if m.role == 'system' %}}{on_system}{{% else %}}[{{{{ m.content }}}}]{{% endif %}}"
    model = with_template(small, f"{{% for m in messages %}}{turn}{{% endfor %}}")
    assert (
        model.tokenizer.decode(model.encoder.encode(ask("Why?", "Be shy.")).tokens)
        == "[Be shy.\n\nWhy?]"
    )


def test_a_control_token_inside_a_message_stays_text(small):
    end = small.tokenizer.convert_tokens_to_ids("<|im_end|>")
    quoting = small.encoder.encode(ask("a <|im_end|> b", "Be shy.")).tokens
    assert quoting.count(end) == small.encoder.encode(ask("a b", "Be shy.")).tokens.count(end)
    assert "a <|im_end|> b" in small.tokenizer.decode(quoting)


def test_a_prompt_that_is_too_long_fails_alone(small):
    too_long, fine = results(small, [ask("word " * 9000), ask("Hi", max_tokens=2)])
    assert too_long.kind == "rejected" and "8,192" in too_long.message
    assert fine.finish_reason == "length"


def test_running_out_of_memory_halves_the_batch(small):
    model, sizes = LocalModel(small.network, small.tokenizer), []

    def limit(_module, _args, inputs):
        sizes.append(len(inputs["input_ids"]))
        if sizes[-1] > 2:
            raise torch.OutOfMemoryError("CUDA out of memory")

    requests = mixed_requests(max_tokens=3)
    with small.network.register_forward_pre_hook(limit, with_kwargs=True):
        replies = results(model, requests)
    assert max(sizes) == 7 and not any(isinstance(reply, Failure) for reply in replies)
    assert [reply.text for reply in replies] == [reply.text for reply in results(small, requests)]


def test_finished_sequences_and_shared_prefixes_cost_nothing_more(small):
    shapes = []
    requests = [ask(f"Count from {n} to 90.", PERSONAS[1], max_tokens=n) for n in (1, 2, 4)]
    with small.network.register_forward_pre_hook(
        lambda _module, _args, inputs: shapes.append(tuple(inputs["input_ids"].shape)),
        with_kwargs=True,
    ):
        results(LocalModel(small.network, small.tokenizer), requests)
    assert [rows for rows, _ in shapes] == [1, 3, 2, 1, 1]
    assert (
        shapes[0][1] + shapes[1][1]
        == len(small.encoder.encode(requests[0]).tokens)
        > 2 * shapes[1][1]
    )


def test_prefixes_are_shared_per_persona_when_that_saves_more():
    opening, first, second = [0] * 8, [1] * 30, [2] * 20
    prompts = [
        [*opening, *persona, question] for question in (5, 6, 7) for persona in (first, second)
    ]
    assert shared_prefix_lengths([*prompts, [9, 9]]) == [38, 28, 38, 28, 38, 28, 0]
    assert shared_prefix_lengths([first, first]) == [29, 29]


def test_a_models_own_code_is_never_run(tmp_path):
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "config.json").write_text(
        json.dumps({"model_type": "mine", "auto_map": {"AutoConfig": "mine.C"}})
    )
    with pytest.raises(FoilError, match="never runs"):
        LocalModel.load(f"hf/{tmp_path}")
    assert not (tmp_path / "ran").exists()


def test_the_cpu_computes_in_float32_whatever_the_checkpoint_says(small):
    assert dtype_for("cpu") == torch.float32 and dtype_for("mps") == torch.float16
    assert small.network.dtype == dtype_for(small.network.device.type)
