"""Embeddings and perplexities of short texts, from small fixed models."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
import transformers

from generation.backends.local.loading import load

_BATCH_SIZE = 32
_MAX_TOKENS = 256


@torch.inference_mode()
def embeddings(name: str, texts: Sequence[str]) -> Iterator[list[float]]:
    """Yield each text's embedding, which is mean-pooled and has length one."""
    transformers.logging.disable_progress_bar()
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    network = transformers.AutoModel.from_pretrained(name, trust_remote_code=False).eval()
    for start in range(0, len(texts), _BATCH_SIZE):
        batch = tokenizer(
            list(texts[start : start + _BATCH_SIZE]),
            padding=True,
            truncation=True,
            max_length=_MAX_TOKENS,
            return_tensors="pt",
        )
        without_padding = network(**batch).last_hidden_state * batch["attention_mask"][..., None]
        yield from torch.nn.functional.normalize(without_padding.sum(dim=1), dim=-1).tolist()


@torch.inference_mode()
def log_perplexities(name: str, texts: Sequence[str]) -> Iterator[list[float]]:
    """Yield the logarithm of each text's perplexity, as a list of one number."""
    network, tokenizer = load(name)
    for text in texts:
        token_ids = [tokenizer.bos_token_id, *tokenizer(text)["input_ids"][:_MAX_TOKENS]]
        tokens = torch.tensor([token_ids], device=network.device)
        yield [float(network(tokens, labels=tokens).loss)]
