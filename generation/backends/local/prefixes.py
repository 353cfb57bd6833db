"""Which opening tokens are worth computing once for several prompts."""

import itertools
from collections.abc import Sequence

_SHORTEST_WORTH_SHARING = 8


def shared_prefix_lengths(prompts: Sequence[Sequence[int]]) -> list[int]:
    """For each prompt, how many tokens it takes from a shared prefix. One token is always left to read."""
    lengths = [0] * len(prompts)
    order = sorted(range(len(prompts)), key=lambda index: list(prompts[index]))
    for members, length in _best_cut(prompts, order)[1]:
        for index in members:
            lengths[index] = length
    return lengths


def _best_cut(
    prompts: Sequence[Sequence[int]], order: list[int]
) -> tuple[int, list[tuple[list[int], int]]]:
    """The tokens saved and the groups that save them: either one prefix for all, or one per branch."""
    if len(order) < 2:
        return 0, []
    first, last = prompts[order[0]], prompts[order[-1]]
    common = next(
        (i for i, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first)
    )
    length = min(common, len(first) - 1)
    saved = (len(order) - 1) * length if length >= _SHORTEST_WORTH_SHARING else 0
    branches = [
        list(g)
        for _, g in itertools.groupby(order, lambda index: prompts[index][common : common + 1])
    ]
    cuts = [_best_cut(prompts, branch) for branch in branches] if len(branches) > 1 else []
    saved_apart = sum(cut[0] for cut in cuts)
    if saved and saved >= saved_apart:
        return saved, [(order, length)]
    return saved_apart, [group for cut in cuts for group in cut[1]]
