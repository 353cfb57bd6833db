"""Local generation and option scoring, beside plain transformers.

With --random, the model is randomly initialised and nothing is downloaded; torch and transformers are then all
that this needs. Reply lengths are fixed in advance, so that every method writes the same number of tokens.
"""

import argparse
import random
from dataclasses import replace
from functools import partial

import torch
import transformers

from benchmarks.common import Targets, timed
from generation.backends.base import Request
from generation.backends.local import LocalModel
from generation.backends.local.loading import best_device, dtype_for, fastest_dtype, load, tuned
from tests.support.random_models import WORDS, word_tokenizer

PERSONAS = 4
# As long, in tokens, as what a judge is told about the rubric degree-of-contrast.
RUBRIC_WORDS = 260


def random_model(dtype):
    device = best_device()
    width, layers = (512, 30) if device == "cpu" else (2048, 24)
    shape = {
        "hidden_size": width,
        "intermediate_size": 3 * width,
        "num_hidden_layers": layers,
        "vocab_size": 49_152,
    }
    config = transformers.LlamaConfig(
        **shape, num_attention_heads=width // 64, num_key_value_heads=width // 256
    )
    with torch.device(device):
        network = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    return tuned(network.eval()), word_tokenizer(64)


def judging(count):
    """Shaped like a judge's: one long rubric, a pair of replies, and a line that asks for the score."""
    dice = random.Random(0)
    rubric, closing = (" ".join(dice.choices(WORDS, k=length)) for length in (RUBRIC_WORDS, 25))
    for _ in range(count):
        pair = " ".join(dice.choices(WORDS, k=dice.randint(60, 160)))
        yield Request(
            [{"role": "user", "content": f"{rubric} {pair} {closing}"}],
            options=list("123"),
            prefill="Score:",
        )


def requests(count, **settings):
    dice = random.Random(0)
    personas = [" ".join(dice.choices(WORDS, k=72)) for _ in range(PERSONAS)]
    for index in range(count):
        question = " ".join(dice.choices(WORDS, k=dice.randint(40, 90)))
        messages = [
            {"role": "system", "content": personas[index % PERSONAS]},
            {"role": "user", "content": question},
        ]
        yield Request(
            messages, max_tokens=min(round(dice.lognormvariate(3.7, 0.6)), 160), **settings
        )


def written(asked):
    return sum(request.max_tokens for request in asked)


def check_lengths(asked, replies):
    assert sum(reply.completion_tokens for _, reply in replies) == written(asked)


def plain_generation(network, model, asked, batch_size):
    for start in range(0, len(asked), batch_size):
        batch = asked[start : start + batch_size]
        rows = [model.encoder.encode(request).tokens for request in batch]
        width, length = max(map(len, rows)), max(request.max_tokens for request in batch)
        tokens = torch.tensor(
            [[0] * (width - len(row)) + row for row in rows], device=network.device
        )
        mask = torch.tensor(
            [[0] * (width - len(row)) + [1] * len(row) for row in rows], device=tokens.device
        )
        network.generate(
            tokens, attention_mask=mask, do_sample=False, max_new_tokens=length, pad_token_id=0
        ).cpu()


@torch.inference_mode()
def plain_scoring(network, model, asked):
    for encoded in map(model.encoder.encode, asked):
        logits = network(torch.tensor([encoded.tokens], device=network.device)).logits
        logits[0, -1].softmax(-1)[encoded.option_tokens].tolist()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--random", action="store_true")
    parser.add_argument("--model", default="hf/HuggingFaceTB/SmolLM2-135M-Instruct")
    options, targets, device = parser.parse_args(), Targets(), best_device()

    def loaded(dtype):
        network, tokenizer = random_model(dtype) if options.random else load(options.model, dtype)
        network.generation_config.eos_token_id = tokenizer.eos_token = None
        return network, tokenizer

    model, count = LocalModel(*loaded(fastest_dtype(device))), 128 if device == "cpu" else 1024
    list(model.complete(list(requests(8))))
    short = [replace(request, max_tokens=4) for request in requests(4)]
    # The baseline finds its own best precision, by trying both.
    networks = [loaded(dtype)[0] for dtype in {dtype_for(device), torch.bfloat16}]
    plain = min(
        networks,
        key=lambda n: min(
            timed(partial(plain_generation, n, model, short, 4))[0] for _ in range(2)
        ),
    )

    asked = list(requests(count))
    ours = written(asked) / timed(lambda: check_lengths(asked, model.complete(asked)))[0]
    rates = {
        size: written(asked) / timed(partial(plain_generation, plain, model, asked, size))[0]
        for size in (model.max_rows // 4, model.max_rows)
    }
    print(f"{device}: generation in {model.network.dtype} at {ours:.1f} tokens/s")
    print(
        f"static batches in {plain.dtype}:",
        ", ".join(f"{rate:.1f} at {size}" for size, rate in rates.items()),
    )
    targets.check("generation, over the best static batch", ours / max(rates.values()), least=1.8)

    choices = list(requests(count, options=list("ABCD"), prefill="Answer:"))
    for name, asked, least in (
        ("options", choices, 2.3),
        ("a judge's digits", list(judging(count)), 3),
    ):
        ours = len(asked) / timed(lambda asked=asked: list(model.complete(asked)))[0]
        # One at a time, the rate does not depend on how many prompts there are.
        theirs = (
            len(some := asked[: count // 4]) / timed(partial(plain_scoring, plain, model, some))[0]
        )
        targets.check(
            f"{name}, {ours:.1f} prompts/s, over one full pass each ({theirs:.1f})",
            ours / theirs,
            least=least,
        )
    targets.finish()


if __name__ == "__main__":
    main()
