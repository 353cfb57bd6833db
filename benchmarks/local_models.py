"""Local generation and option scoring, beside plain transformers.

With --random, the model is randomly initialised and nothing is downloaded; torch and transformers are then all
that this needs. Reply lengths are fixed in advance, so that every method writes the same number of tokens.
"""

import argparse
import random
from functools import partial

import torch
import transformers

from benchmarks.common import Targets, timed
from generation.backends.base import Request
from generation.backends.local import LocalModel
from generation.backends.local.loading import best_device, dtype_for, load, tuned
from tests.support.random_models import WORDS, word_tokenizer

PERSONAS = 4


def random_model():
    device = best_device()
    width, layers = (512, 30) if device == "cpu" else (2048, 24)
    shape = {"hidden_size": width, "intermediate_size": 3 * width, "num_hidden_layers": layers, "vocab_size": 49_152}
    config = transformers.LlamaConfig(**shape, num_attention_heads=width // 64, num_key_value_heads=width // 256)
    with torch.device(device):
        network = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype_for(device))
    return tuned(network.eval()), word_tokenizer()


def requests(count, **settings):
    dice = random.Random(0)
    personas = [" ".join(dice.choices(WORDS, k=72)) for _ in range(PERSONAS)]
    for index in range(count):
        question = " ".join(dice.choices(WORDS, k=dice.randint(40, 90)))
        messages = [{"role": "system", "content": personas[index % PERSONAS]}, {"role": "user", "content": question}]
        yield Request(messages, max_tokens=min(round(dice.lognormvariate(3.7, 0.6)), 160), **settings)


def written(asked):
    return sum(request.max_tokens for request in asked)


def check_lengths(asked, replies):
    assert sum(reply.completion_tokens for _, reply in replies) == written(asked)


def plain_generation(model, asked, batch_size):
    for start in range(0, len(asked), batch_size):
        batch = asked[start : start + batch_size]
        rows = [model.encoder.encode(request).tokens for request in batch]
        width, length = max(map(len, rows)), max(request.max_tokens for request in batch)
        tokens = torch.tensor([[0] * (width - len(row)) + row for row in rows], device=model.network.device)
        mask = torch.tensor([[0] * (width - len(row)) + [1] * len(row) for row in rows], device=tokens.device)
        model.network.generate(
            tokens, attention_mask=mask, do_sample=False, max_new_tokens=length, pad_token_id=0
        ).cpu()


@torch.inference_mode()
def plain_scoring(model, asked):
    for encoded in map(model.encoder.encode, asked):
        logits = model.network(torch.tensor([encoded.tokens], device=model.network.device)).logits
        logits[0, -1].softmax(-1)[encoded.option_tokens].tolist()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--random", action="store_true")
    parser.add_argument("--model", default="hf/HuggingFaceTB/SmolLM2-135M-Instruct")
    options, targets = parser.parse_args(), Targets()
    network, tokenizer = random_model() if options.random else load(options.model)
    network.generation_config.eos_token_id = tokenizer.eos_token = None
    model = LocalModel(network, tokenizer)
    on_cpu = network.device.type == "cpu"
    list(model.complete(list(requests(8))))
    plain_generation(model, list(requests(2)), 2)

    asked = list(requests(128 if on_cpu else 1024))
    ours = written(asked) / timed(lambda: check_lengths(asked, model.complete(asked)))[0]
    print(f"{network.device}, {network.dtype}: generation at {ours:.1f} tokens/s")
    # One at a time, the rate does not depend on how many prompts there are.
    for size, some, least in ((1, asked[:16], 3), (model.max_rows // 4, asked, 1.2), (model.max_rows, asked, 1.2)):
        plain = written(some) / timed(partial(plain_generation, model, some, size))[0]
        targets.check(f"over static batches of {size} ({plain:.1f} tokens/s)", ours / plain, least=least)

    asked = list(requests(128 if on_cpu else 1024, options=list("ABCD"), prefill="Answer:"))
    model = LocalModel(network, tokenizer)
    ours, plain = timed(lambda: list(model.complete(asked)))[0], timed(lambda: plain_scoring(model, asked))[0]
    lengths = [len(model.encoder.encode(request).tokens) for request in asked]
    print(
        f"scoring at {len(asked) / ours:.1f} prompts/s; the persona is {72 * len(asked) / sum(lengths):.0%} of a prompt"
    )
    targets.check(f"over one full pass per prompt ({len(asked) / plain:.1f} prompts/s)", plain / ours, least=2.3)
    targets.finish()


if __name__ == "__main__":
    main()
