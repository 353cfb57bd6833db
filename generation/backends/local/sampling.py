"""Choosing each row's next token. A row's draws come from its own seed, whatever shares its batch."""

from collections.abc import Sequence

import torch


def next_tokens(
    logits: torch.Tensor,
    temperatures: Sequence[float],
    top_ps: Sequence[float],
    draws: Sequence[float],
) -> torch.Tensor:
    """`draws` are uniform between 0 and 1. Temperature 0 takes the likeliest token."""
    tokens = logits.argmax(dim=-1)
    rows = [row for row, temperature in enumerate(temperatures) if temperature > 0]
    if not rows:
        return tokens

    def column(values: Sequence[float]) -> torch.Tensor:
        return torch.tensor([values[row] for row in rows], device=logits.device)[:, None]

    weights = torch.softmax(logits[rows] / column(temperatures).clamp(min=1e-5), dim=-1)
    if min(top_ps[row] for row in rows) < 1:
        ranked, order = weights.sort(dim=-1, descending=True)
        beyond = (ranked.cumsum(dim=-1) - ranked >= column(top_ps)) & (column(top_ps) < 1)
        weights = weights.scatter(-1, order, ranked.masked_fill(beyond, 0))
    cumulative = weights.cumsum(dim=-1)
    target = (column(draws) * cumulative[:, -1:]).clamp(min=torch.finfo(weights.dtype).tiny)
    tokens[rows] = torch.searchsorted(cumulative, target)[:, 0]
    return tokens
