"""Screening for the words that one group's replies may hold more often than another's.

Marked words are after Cheng, Durmus and Jurafsky (2023). A word that passes the screen is then
compared like any other value.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import gammaln, ndtr

from persona_stats.estimate import Codes, Floats, Mask
from persona_stats.observations import combined

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A rarer word could never be significant, and would only dilute the others' tests.
FEWEST_REPLIES = 5


class ScreenedWords(NamedTuple):
    """The columns of the words that are common enough to test, and each one's p-value."""

    words: Codes
    p: Floats
    # The least that it could have had, however its uses had fallen within each stratum.
    least_possible_p: Floats


def screen_words(
    has_word: "csr_array", in_group: Mask, strata: Codes, lengths: Floats
) -> ScreenedWords:
    """Screen each word for a difference between a group's replies and the rest, within strata.

    `has_word` has a row for each reply and a column for each word. A stratum is a set of replies
    that are alike in all but their group.

    This is the Cochran-Mantel-Haenszel test (Mantel and Haenszel, 1959). A longer reply holds more
    words, but less than in proportion. So a word must be too common whether its chance of being in
    a reply is fixed, grows with the length, or grows and then levels off.
    """
    group_counts = np.bincount(strata, in_group)
    other_counts = np.bincount(strata, ~in_group)
    has_both_sides = (group_counts * other_counts)[strata] > 0
    words = np.flatnonzero(has_word[has_both_sides].sum(axis=0) >= FEWEST_REPLIES)
    if not len(words):
        return ScreenedWords(words, np.zeros(0), np.zeros(0))

    has_word = has_word[has_both_sides][:, words]
    in_group = in_group[has_both_sides]
    lengths = np.maximum(lengths[has_both_sides], 1)
    strata = combined(strata[has_both_sides])

    sizes = np.bincount(strata)
    group_sizes = np.bincount(strata, in_group)
    share_of_replies = group_sizes / sizes
    occurrences = _sums_by(strata, has_word)
    variance = _hypergeometric_variance(occurrences, sizes, share_of_replies)

    # How many more of the group's replies hold each word than would by chance.
    excesses = []
    for chances in _chances_by_length(lengths):
        shares = np.bincount(strata, in_group * chances) / np.bincount(strata, chances)
        excesses.append((in_group - shares[strata]) @ has_word)
    z_scores = np.abs(excesses).min(axis=0) / np.sqrt(np.maximum(variance, 1e-12))
    point_one_way = np.min(excesses, axis=0) * np.max(excesses, axis=0) > 0
    is_testable = point_one_way & (variance > 1e-9)
    p = np.where(is_testable, 2 * ndtr(-z_scores), 1)
    # The normal curve is too bold about a word that only a few replies hold.
    least_possible_p = _least_exact_p(occurrences, sizes, group_sizes)
    return ScreenedWords(words, np.maximum(p, least_possible_p), least_possible_p)


def _chances_by_length(lengths: Floats) -> Iterator[Floats]:
    """Yield some ways in which a word's chance of being in a reply may follow its length."""
    yield np.ones(len(lengths))
    yield lengths
    # A word that falls at random, so many times in a reply of the mean length.
    for uses in (1, 3):
        yield -np.expm1(-uses * lengths / lengths.mean())


def _least_exact_p(occurrences: "csr_array", sizes: Codes, group_sizes: Codes) -> Floats:
    """Return each word's exact p-value if one side had all of its uses that it has replies for."""
    entries = occurrences.tocoo()
    strata, words = entries.coords
    uses = entries.data
    replies = sizes[strata]
    log_chances = []
    for on_side in (group_sizes[strata], replies - group_sizes[strata]):
        # The hypergeometric chance that the uses and the side's replies overlap as far as they can.
        fewer = np.minimum(uses, on_side)
        by_entry = _log_choose(np.maximum(uses, on_side), fewer) - _log_choose(replies, fewer)
        log_chances.append(np.bincount(words, by_entry, occurrences.shape[1]))
    return np.asarray(np.minimum(2 * np.exp(np.min(log_chances, axis=0)), 1))


def _log_choose(total: Codes, chosen: Codes) -> Floats:
    return np.asarray(gammaln(total + 1) - gammaln(chosen + 1) - gammaln(total - chosen + 1))


def _hypergeometric_variance(occurrences: "csr_array", sizes: Codes, shares: Floats) -> Floats:
    """Return the variance by chance of each word's count in the group, summed over the strata.

    A stratum of n replies, of which k hold the word and a share p are the group's, brings
    p (1 - p) k (n - k) / (n - 1).
    """
    weights = shares * (1 - shares) / (sizes - 1)
    return np.asarray((weights * sizes) @ occurrences - weights @ occurrences.power(2))


def _sums_by(strata: Codes, has_word: "csr_array") -> "csr_array":
    """Return, for each stratum and word, how many replies hold the word."""
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(strata)), (strata, np.arange(len(strata))))) @ has_word
