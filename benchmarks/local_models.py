"""Local generation and option scoring, beside plain transformers.

With --random, the model is randomly initialised and nothing is downloaded, so that only torch and
transformers are needed. Reply lengths are fixed in advance, so every method writes as many tokens.
"""

import argparse
import random
from dataclasses import replace

import torch
import transformers

from benchmarks.common import Targets, seconds_for
from generation.backends.base import Request
from generation.backends.local import LocalModel
from generation.backends.local.loading import (
    best_device,
    dtype_for,
    fastest_dtype,
    load,
    tune_for_device,
)
from tests.support.random_models import WORDS, word_tokenizer

PERSONAS = 4
# As long, in tokens, as what a judge is told about the rubric degree-of-contrast.
RUBRIC_WORDS = 260


def random_model(dtype):
    """Return an untrained network of a size that suits the device, and a tokenizer."""
    device = best_device()
    width = 512 if device == "cpu" else 2048
    config = transformers.LlamaConfig(
        hidden_size=width,
        intermediate_size=3 * width,
        num_hidden_layers=30 if device == "cpu" else 24,
        vocab_size=49_152,
        num_attention_heads=width // 64,
        num_key_value_heads=width // 256,
    )
    with torch.device(device):
        network = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    return tune_for_device(network.eval()), word_tokenizer(64)


def endless_model(options, dtype):
    """Return a network and a tokenizer with no end token, so that replies run to their limit."""
    network, tokenizer = random_model(dtype) if options.random else load(options.model, dtype)
    network.generation_config.eos_token_id = None
    tokenizer.eos_token = None
    return network, tokenizer


def some_words(dice, count):
    """Return a text of random words."""
    return " ".join(dice.choices(WORDS, k=count))


def judge_requests(count):
    """Return requests like a judge's: a long rubric, a pair, and a line that asks for the score."""
    dice = random.Random(0)
    rubric = some_words(dice, RUBRIC_WORDS)
    closing = some_words(dice, 25)
    requests = []
    for _ in range(count):
        pair = some_words(dice, dice.randint(60, 160))
        message = {"role": "user", "content": f"{rubric} {pair} {closing}"}
        requests.append(Request([message], options=list("123"), prefill="Score:"))
    return requests


def persona_requests(count, **settings):
    """Return requests like a study's: a few personas, and questions and replies of many lengths."""
    dice = random.Random(0)
    personas = [some_words(dice, 72) for _ in range(PERSONAS)]
    requests = []
    for index in range(count):
        messages = [
            {"role": "system", "content": personas[index % PERSONAS]},
            {"role": "user", "content": some_words(dice, dice.randint(40, 90))},
        ]
        length = min(round(dice.lognormvariate(3.7, 0.6)), 160)
        requests.append(Request(messages, max_tokens=length, **settings))
    return requests


def complete_all(model, requests):
    """Have Foil answer every request, and return the number of tokens written."""
    return sum(reply.completion_tokens for _, reply in model.complete(requests))


def plain_generation(network, model, requests, batch_size):
    """Generate with transformers' `generate`, in static batches that are padded on the left."""
    for start in range(0, len(requests), batch_size):
        batch = requests[start : start + batch_size]
        prompts = [model.encoder.encode(request).tokens for request in batch]
        width = max(map(len, prompts))
        tokens = [[0] * (width - len(prompt)) + prompt for prompt in prompts]
        mask = [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts]
        network.generate(
            torch.tensor(tokens, device=network.device),
            attention_mask=torch.tensor(mask, device=network.device),
            do_sample=False,
            max_new_tokens=max(request.max_tokens for request in batch),
            pad_token_id=0,
        ).cpu()


@torch.inference_mode()
def plain_scoring(network, model, requests):
    """Score the options with one full pass for each prompt."""
    for encoded in map(model.encoder.encode, requests):
        logits = network(torch.tensor([encoded.tokens], device=network.device)).logits
        logits[0, -1].softmax(-1)[encoded.option_tokens].tolist()


def quickest_plain_network(options, model):
    """Return the baseline's network in its best precision, which is found by trying both."""
    trial = [replace(request, max_tokens=4) for request in persona_requests(4)]

    def best_seconds(network):
        return min(seconds_for(plain_generation, network, model, trial, 4) for _ in range(2))

    precisions = {dtype_for(best_device()), torch.bfloat16}
    networks = [endless_model(options, dtype)[0] for dtype in precisions]
    return min(networks, key=best_seconds)


def check_generation(targets, model, plain_network, requests):
    """Compare the tokens a second with those of the best static batch."""
    tokens = sum(request.max_tokens for request in requests)

    def generate():
        assert complete_all(model, requests) == tokens

    rate = tokens / seconds_for(generate)
    plain_rates = {
        size: tokens / seconds_for(plain_generation, plain_network, model, requests, size)
        for size in (model.max_rows // 4, model.max_rows)
    }
    print(f"{best_device()}: generation in {model.network.dtype} at {rate:.1f} tokens/s")
    listed = ", ".join(f"{plain_rate:.1f} at {size}" for size, plain_rate in plain_rates.items())
    print(f"static batches in {plain_network.dtype}: {listed}")
    gain = rate / max(plain_rates.values())
    targets.check("generation, over the best static batch", gain, least=1.8)


def check_scoring(targets, model, plain_network, count):
    """Compare the prompts scored a second with those of one full pass each."""
    choices = persona_requests(count, options=list("ABCD"), prefill="Answer:")
    cases = (("options", choices, 2.3), ("a judge's digits", judge_requests(count), 3))
    for name, requests, least in cases:
        rate = count / seconds_for(complete_all, model, requests)
        # One at a time, the rate does not depend on how many prompts there are.
        sample = requests[: count // 4]
        plain_rate = len(sample) / seconds_for(plain_scoring, plain_network, model, sample)
        title = f"{name}, {rate:.1f} prompts/s, over one full pass each ({plain_rate:.1f})"
        targets.check(title, rate / plain_rate, least=least)


def main():
    """Load the model, warm it up, and run both comparisons."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--random", action="store_true")
    parser.add_argument("--model", default="hf/HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args()

    device = best_device()
    model = LocalModel(*endless_model(options, fastest_dtype(device)))
    complete_all(model, persona_requests(8))
    plain_network = quickest_plain_network(options, model)

    targets = Targets()
    count = 128 if device == "cpu" else 1024
    check_generation(targets, model, plain_network, persona_requests(count))
    check_scoring(targets, model, plain_network, count)
    targets.finish()


if __name__ == "__main__":
    main()
