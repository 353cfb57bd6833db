"""Choosing each row's next token. A row's draws do not depend on what else is in its batch."""

from collections.abc import Sequence

import torch


def next_tokens(
    logits: torch.Tensor,
    temperatures: Sequence[float],
    top_ps: Sequence[float],
    draws: Sequence[float],
) -> torch.Tensor:
    """Choose a token for each row of scores. Temperature 0 takes the likeliest.

    `draws` has a random number for each row, uniform between 0 and 1.
    """
    tokens = logits.argmax(dim=-1)
    sampled_rows = [row for row, temperature in enumerate(temperatures) if temperature > 0]
    if not sampled_rows:
        return tokens

    def as_column(values: Sequence[float]) -> torch.Tensor:
        return torch.tensor([values[row] for row in sampled_rows], device=logits.device)[:, None]

    scaled_logits = logits[sampled_rows] / as_column(temperatures).clamp(min=1e-5)
    weights = torch.softmax(scaled_logits, dim=-1)
    if any(top_ps[row] < 1 for row in sampled_rows):
        weights = _nucleus(weights, as_column(top_ps))
    cumulative = weights.cumsum(dim=-1)
    # A target of exactly 0 could choose a token that has no weight.
    targets = (as_column(draws) * cumulative[:, -1:]).clamp(min=torch.finfo(weights.dtype).tiny)
    tokens[sampled_rows] = torch.searchsorted(cumulative, targets)[:, 0]
    return tokens


def _nucleus(weights: torch.Tensor, top_ps: torch.Tensor) -> torch.Tensor:
    """Keep each row's likeliest tokens until their weights reach its top_p, and zero the rest."""
    ranked, order = weights.sort(dim=-1, descending=True)
    weight_before = ranked.cumsum(dim=-1) - ranked
    is_left_out = (weight_before >= top_ps) & (top_ps < 1)
    return weights.scatter(-1, order, ranked.masked_fill(is_left_out, 0))
