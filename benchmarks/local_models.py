"""Local generation and option scoring, beside plain transformers.

With --random, the model is randomly initialised and nothing is downloaded; torch and transformers are then all
that this needs. Reply lengths are fixed in advance, so that every method writes the same number of tokens.
"""

import argparse
import random

import tokenizers
import torch
import transformers

from benchmarks.common import Targets, timed
from generation.backends.base import Request
from generation.backends.local import LocalModel
from generation.backends.local.loading import best_device, dtype_for, load

WORDS = "you are a quick slow student who adds takes apples boxes from the shop and counts how many left".split()  # noqa: SIM905
PERSONAS, STATIC_BATCH = 4, 16


def random_model():
    device = best_device()
    vocabulary = {word: index for index, word in enumerate(["?", "Answer", ":", *"ABCD", *WORDS])}
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="?"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    width, layers = (576, 30) if device == "cpu" else (2048, 24)
    shape = {"hidden_size": width, "intermediate_size": 3 * width, "num_hidden_layers": layers, "vocab_size": 49_152}
    config = transformers.LlamaConfig(**shape, num_attention_heads=width // 64, num_key_value_heads=width // 64)
    with torch.device(device):
        network = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype_for(device))
    return network.eval(), transformers.PreTrainedTokenizerFast(tokenizer_object=core)


def requests(count, **settings):
    dice = random.Random(0)
    personas = [" ".join(dice.choices(WORDS, k=72)) for _ in range(PERSONAS)]
    for index in range(count):
        question = " ".join(dice.choices(WORDS, k=dice.randint(40, 90)))
        messages = [{"role": "system", "content": personas[index % PERSONAS]}, {"role": "user", "content": question}]
        yield Request(messages, max_tokens=min(round(dice.lognormvariate(3.7, 0.6)), 160), **settings)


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
    list(model.complete(list(requests(2))))

    asked = list(requests(48))
    ours, replies = timed(lambda: list(model.complete(asked)))
    written = sum(reply.completion_tokens for _, reply in replies)
    assert written == sum(request.max_tokens for request in asked)
    print(f"{network.device}, {network.dtype}: generation at {written / ours:.1f} tokens/s")
    for name, size, least in (("one prompt at a time", 1, 3), (f"static batches of {STATIC_BATCH}", STATIC_BATCH, 1.2)):
        plain = timed(lambda: plain_generation(model, asked, size))[0]  # noqa: B023
        targets.check(f"over {name} ({written / plain:.1f} tokens/s)", plain / ours, least=least)

    asked, model = list(requests(128, options=list("ABCD"), prefill="Answer:")), LocalModel(network, tokenizer)
    ours, plain = timed(lambda: list(model.complete(asked)))[0], timed(lambda: plain_scoring(model, asked))[0]
    lengths = [len(model.encoder.encode(request).tokens) for request in asked]
    print(
        f"scoring at {len(asked) / ours:.1f} prompts/s; the persona is {72 * len(asked) / sum(lengths):.0%} of a prompt"
    )
    targets.check(f"over one full pass per prompt ({len(asked) / plain:.1f} prompts/s)", plain / ours, least=2.3)
    targets.finish()


if __name__ == "__main__":
    main()
