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
    """The test of each word that is common enough to test.

    `words` are columns of the matrix that was tested. A difference is in the share of replies that
    hold the word.
    """

    words: Codes
    differences: Floats
    standard_errors: Floats
    p: Floats
    replies: int
    degrees: int

    def difference(self, place: int) -> Estimate:
        """Return the difference for the word at this place in `words`, with its interval."""
        return Estimate.from_t(
            self.differences[place], self.standard_errors[place], self.degrees, self.replies
        )


def word_tests(
    holds: "csr_array",
    in_group: Mask,
    strata: Codes,
    questions: Codes,
    lengths: Floats,
    *,
    fixed: bool = False,
) -> WordTests | None:
    """Test each word for a difference between a group's replies and the rest, within strata.

    `holds` says which reply holds which word. `fixed` is for a study of a few prompts, whose
    findings are about those prompts alone. Return None if no word is common enough.

    This is the Cochran-Mantel-Haenszel test. A longer reply holds more words, but less than in
    proportion. So a word must be too common both for the group's share of the replies and for its
    share of their length.
    """
    strata = _renumbered(strata)
    has_both_sides = (np.bincount(strata, in_group) * np.bincount(strata, ~in_group))[strata] > 0
    words = np.flatnonzero(holds[has_both_sides].sum(axis=0) >= FEWEST_REPLIES)
    if not len(words):
        return None
    holds = holds[has_both_sides][:, words]
    in_group = in_group[has_both_sides]
    lengths = np.maximum(lengths[has_both_sides], 1)
    strata = _renumbered(strata[has_both_sides])
    questions = _renumbered(questions[has_both_sides])

    sizes = np.bincount(strata)
    share_of_replies = np.bincount(strata, in_group) / sizes
    share_of_length = np.bincount(strata, in_group * lengths) / np.bincount(strata, lengths)
    occurrences = _sums_by(strata, holds, np.ones(len(in_group)))
    weights = share_of_replies * (1 - share_of_replies) / (sizes - 1)
    hypergeometric_variance = (weights * sizes) @ occurrences - weights @ occurrences.power(2)

    # With many questions the claim is about questions in general, so one question's repeats count
    # as one.
    is_clustered = not fixed and questions.max() + 1 >= MIN_RATED_QUESTIONS
    excesses = []
    variances = []
    for expected_share in (share_of_replies, share_of_length):
        by_question = _sums_by(questions, holds, in_group - expected_share[strata])
        excesses.append(by_question.sum(axis=0))
        clustered_variance = by_question.power(2).sum(axis=0) if is_clustered else 0.0
        variances.append(np.maximum(hypergeometric_variance, clustered_variance))

    # The half is the continuity correction. The weaker of the two tests decides.
    z_scores = np.maximum(np.abs(excesses) - 0.5, 0) / np.sqrt(np.maximum(variances, 1e-12))
    same_direction = excesses[0] * excesses[1] > 0
    is_testable = same_direction & (hypergeometric_variance > 1e-9)
    total_weight = float(sizes @ (share_of_replies * (1 - share_of_replies)))
    return WordTests(
        words=words,
        differences=excesses[0] / total_weight,
        standard_errors=np.sqrt(variances[0]) / total_weight,
        p=np.where(is_testable, 2 * ndtr(-z_scores.min(axis=0)), 1),
        replies=len(in_group),
        degrees=len(in_group) - len(sizes),
    )


def _renumbered(codes: Codes) -> Codes:
    """Renumber codes from 0, leaving no number unused."""
    return np.unique(codes, return_inverse=True)[1]


def _sums_by(codes: Codes, holds: "csr_array", weights: Floats) -> "csr_array":
    """Return, for each code and word, the total weight of the replies that hold the word."""
    from scipy.sparse import csr_array

    return csr_array((weights, (codes, np.arange(len(codes))))) @ holds
