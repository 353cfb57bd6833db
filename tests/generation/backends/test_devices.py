"""The local path on the best device at hand. These need only torch, transformers and accelerate."""

import json
import random

import pytest
import torch
import transformers

from generation.backends.base import Reply, Request
from generation.backends.local import LocalModel
from generation.backends.local.loading import best_device, dtype_for
from tests.support.random_models import WORDS, word_tokenizer

SHAPE = {"vocab_size": 200, "bos_token_id": 0, "eos_token_id": 199, "pad_token_id": 0}
DECODER = SHAPE | {
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "hidden_size": 256,
    "initializer_range": 0.08,
}
GROUPED = DECODER | {"num_key_value_heads": 2, "intermediate_size": 256}
CONFIGS = {
    "llama": transformers.LlamaConfig(**GROUPED),
    "qwen": transformers.Qwen3Config(**GROUPED),
    "sliding window": transformers.MistralConfig(**GROUPED, sliding_window=12),
    "gpt2": transformers.GPT2Config(**DECODER),
    "t5": transformers.T5Config(
        **SHAPE, num_layers=2, d_model=64, d_ff=64, decoder_start_token_id=0
    ),
}


def loaded(folder, style):
    torch.manual_seed(0)
    kind = (
        transformers.AutoModelForSeq2SeqLM if style == "t5" else transformers.AutoModelForCausalLM
    )
    kind.from_config(CONFIGS[style]).save_pretrained(folder)
    word_tokenizer(200).save_pretrained(folder)
    return LocalModel.load(f"hf/{folder}")


def requests(count, **settings):
    dice = random.Random(0)
    personas = [" ".join(dice.choices(WORDS, k=length)) for length in (10, 17, 1)]
    for index in range(count):
        question = " ".join(dice.choices(WORDS, k=dice.randint(2, 30)))
        messages = [
            {"role": "system", "content": personas[index % 3]},
            {"role": "user", "content": question},
        ]
        yield Request(messages, max_tokens=dice.randint(1, 20), seed=index, **settings)


def results(model, asked):
    return [result for _, result in sorted(model.complete(asked), key=lambda pair: pair[0])]


def inputs(model, request):
    return torch.tensor([model.encoder.encode(request).tokens], device=model.network.device)


@pytest.mark.parametrize("style", CONFIGS)
def test_batches_that_shrink_and_refill_write_the_plain_paths_text(tmp_path, style):
    model, asked, expected = loaded(tmp_path, style), list(requests(30)), []
    model.network.float()
    model.max_rows = 8
    for request in asked:
        tokens = inputs(model, request)
        output = model.network.generate(
            tokens,
            attention_mask=torch.ones_like(tokens),
            do_sample=False,
            max_new_tokens=request.max_tokens,
        )[0]
        written = output[1 if style == "t5" else tokens.shape[1] :]
        expected.append(model.tokenizer.decode(written[written != SHAPE["eos_token_id"]]))
    assert [reply.text for reply in results(model, asked)] == expected


@pytest.mark.parametrize("style", CONFIGS)
def test_option_probabilities_hold_in_the_devices_own_number_format(tmp_path, style):
    model, asked = (
        loaded(tmp_path, style),
        list(requests(30, options=list("ABCD"), prefill="Answer:")),
    )
    assert model.network.device.type == torch.device(best_device()).type
    assert style == "t5" or model.network.dtype == dtype_for(best_device())
    tolerance, replies = (
        1e-3 if model.network.dtype == torch.float32 else 0.15,
        results(model, asked),
    )
    for request, reply in zip(asked, replies, strict=True):
        tokens = inputs(model, request)
        start = {"decoder_input_ids": tokens[:, :1] * 0} if style == "t5" else {}
        with torch.no_grad():
            plain = model.network.float()(tokens, **start).logits[0, -1].softmax(-1)
        expected = plain[model.encoder.encode(request).option_tokens].tolist()
        assert list(reply.probabilities.values()) == pytest.approx(expected, rel=tolerance)


def test_freed_rows_are_filled_again_and_samples_do_not_depend_on_it(tmp_path):
    model, asked, rows = (
        loaded(tmp_path, "llama"),
        list(requests(60, temperature=1.0, top_p=0.9)),
        [],
    )
    model.network.float()
    model.max_rows = 1
    alone = results(model, asked)
    model.max_rows = 8
    with model.network.register_forward_pre_hook(
        lambda _module, _args, given: rows.append(given["input_ids"].shape), with_kwargs=True
    ):
        assert results(model, asked) == alone
    steps = [count for count, width in rows if width == 1]
    assert max(steps) == 8 and sum(steps) / len(steps) > 5.5


def test_memory_that_runs_out_in_the_middle_changes_no_reply(tmp_path):
    model, asked, passes = (
        loaded(tmp_path, "llama"),
        list(requests(30, temperature=1.0)),
        iter(range(10**6)),
    )
    model.network.float()
    model.max_rows = 8
    expected = results(model, asked)

    def exhaust(_module, _args):
        if next(passes) in (15, 40):
            torch.empty(2**46, dtype=torch.uint8, device=model.network.device)

    with model.network.register_forward_pre_hook(exhaust):
        assert results(model, asked) == expected
    assert model.max_rows == 2


def test_a_probes_last_layer_is_the_models_own_output(tmp_path):
    model, [donor, asked] = (
        loaded(tmp_path, "qwen"),
        requests(2, options=list("ABCD"), prefill="Answer:"),
    )
    probe = {
        "candidates": list("ABCD"),
        "blank": "Answer:",
        "depths": [1],
        "donor": {"messages": donor.messages},
    }
    own, donors, probed = results(
        model, [asked, donor, Request(asked.messages, prefill="Answer: ", probe=probe)]
    )
    assert isinstance(probed, Reply)
    found = json.loads(probed.text)
    assert found["after"]["probability"][-1] == pytest.approx(own.probabilities["A"], rel=0.1)
    assert found["patching"][0]["patched"] == pytest.approx(donors.probabilities["A"], rel=0.1)
