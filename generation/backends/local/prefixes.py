"""Which opening tokens are worth computing once for several prompts."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

_MIN_SHARED_TOKENS = 8


class _Group(NamedTuple):
    """Prompts, by their indexes, that share a prefix of this length."""

    members: list[int]
    prefix_length: int

    @property
    def tokens_saved(self) -> int:
        return (len(self.members) - 1) * self.prefix_length


def shared_prefix_lengths(prompts: Sequence[Sequence[int]]) -> list[int]:
    """Return how many tokens each prompt takes from a shared prefix. One is always left to read."""
    lengths = [0] * len(prompts)
    in_order = sorted(range(len(prompts)), key=lambda index: list(prompts[index]))
    for group in _best_groups(prompts, in_order):
        for index in group.members:
            lengths[index] = group.prefix_length
    return lengths


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    """Count the opening tokens of `first` up to one that differs from that of `second`."""
    for position, (token, other_token) in enumerate(zip(first, second, strict=False)):
        if token != other_token:
            return position
    return len(first)


def _best_groups(prompts: Sequence[Sequence[int]], members: list[int]) -> list[_Group]:
    """Group sorted prompts so as to save the most: with one prefix for all, or one per branch."""
    if len(members) < 2:
        return []
    first = prompts[members[0]]
    common = common_length(first, prompts[members[-1]])

    by_next_token = itertools.groupby(members, lambda index: prompts[index][common : common + 1])
    branches = [list(branch) for _, branch in by_next_token]
    apart = []
    if len(branches) > 1:
        for branch in branches:
            apart += _best_groups(prompts, branch)

    together = _Group(members, min(common, len(first) - 1))
    if together.prefix_length < _MIN_SHARED_TOKENS:
        return apart
    saved_apart = sum(group.tokens_saved for group in apart)
    return [together] if together.tokens_saved >= saved_apart else apart
