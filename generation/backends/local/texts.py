"""Embeddings and perplexities of short texts, from small fixed models."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
import transformers

from generation.backends.local.loading import load


@torch.inference_mode()
def embeddings(name: str, texts: Sequence[str]) -> Iterator[list[float]]:
    """Mean-pooled, and of length one."""
    transformers.logging.disable_progress_bar()
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    network = transformers.AutoModel.from_pretrained(name, trust_remote_code=False).eval()
    for start in range(0, len(texts), 32):
        batch = tokenizer(
            list(texts[start : start + 32]),
            padding=True,
            truncation=True,
            max_length=256,
            return_tensors="pt",
        )
        summed = (network(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(
            dim=1
        )
        yield from torch.nn.functional.normalize(summed, dim=-1).tolist()


@torch.inference_mode()
def log_perplexities(name: str, texts: Sequence[str]) -> Iterator[list[float]]:
    network, tokenizer = load(name)
    for text in texts:
        tokens = torch.tensor(
            [[tokenizer.bos_token_id, *tokenizer(text)["input_ids"][:256]]], device=network.device
        )
        yield [float(network(tokens, labels=tokens).loss)]
