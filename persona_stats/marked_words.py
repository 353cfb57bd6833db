"""Which words one group's replies hold more often than another's, given the same prompts."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import ndtr

from persona_stats.corrected import MIN_RATED_QUESTIONS
from persona_stats.estimate import Codes, Estimate, Floats, Mask

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A rarer word could never be significant, and would only dilute the others' tests.
FEWEST_REPLIES = 5


class WordTests(NamedTuple):
    """One entry for each word that is common enough to test."""

    words: Codes
    differences: Floats
    standard_errors: Floats
    p: Floats
    replies: int
    degrees: int

    def difference(self, place: int) -> Estimate:
        return Estimate.from_t(
            self.differences[place], self.standard_errors[place], self.degrees, self.replies
        )


def word_tests(
    holds: "csr_array",
    own: Mask,
    strata: Codes,
    questions: Codes,
    lengths: Floats,
    *,
    fixed: bool = False,
) -> WordTests | None:
    """`holds` says which reply holds which word, and `own` which replies are the group's. `fixed` is for a few prompts.

    This is the Cochran-Mantel-Haenszel test. A longer reply holds more words, but less than in proportion. So a word
    must be too common both for the group's share of the replies and for its share of their length.
    """
    strata = np.unique(strata, return_inverse=True)[1]
    mixed = (np.bincount(strata, own) * np.bincount(strata, ~own))[strata] > 0
    words = np.flatnonzero(holds[mixed].sum(axis=0) >= FEWEST_REPLIES)
    if not len(words):
        return None
    holds, own, lengths = holds[mixed][:, words], own[mixed], np.maximum(lengths[mixed], 1)
    strata, questions = (
        np.unique(codes[mixed], return_inverse=True)[1] for codes in (strata, questions)
    )
    sizes = np.bincount(strata)
    share, by_length = (
        np.bincount(strata, own) / sizes,
        np.bincount(strata, own * lengths) / np.bincount(strata, lengths),
    )
    found = _summed(holds, strata, np.ones(len(own)))
    weights = share * (1 - share) / (sizes - 1)
    by_chance = (weights * sizes) @ found - weights @ found.power(2)
    many_questions = not fixed and questions.max() + 1 >= MIN_RATED_QUESTIONS
    excesses, variances = [], []
    for expected in (share, by_length):
        by_question = _summed(holds, questions, own - expected[strata])
        excesses.append(by_question.sum(axis=0))
        # With many questions the claim is about questions in general, so one question's repeats count as one.
        variances.append(np.maximum(by_chance, by_question.power(2).sum(axis=0) * many_questions))
    z = np.min(
        np.maximum(np.abs(excesses) - 0.5, 0) / np.sqrt(np.maximum(variances, 1e-12)), axis=0
    )
    p = np.where((excesses[0] * excesses[1] > 0) & (by_chance > 1e-9), 2 * ndtr(-z), 1)
    total = float(sizes @ (share * (1 - share)))
    return WordTests(
        words,
        excesses[0] / total,
        np.sqrt(variances[0]) / total,
        p,
        len(own),
        len(own) - len(sizes),
    )


def _summed(holds: "csr_array", codes: Codes, weights: Floats) -> "csr_array":
    from scipy.sparse import csr_array

    return csr_array((weights, (codes, np.arange(len(codes))))) @ holds
