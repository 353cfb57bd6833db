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
# As many questions as a mean of ratings needs.
_MIN_QUESTIONS_TO_CLUSTER = MIN_RATED_QUESTIONS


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
    has_word: "csr_array",
    in_group: Mask,
    strata: Codes,
    questions: Codes,
    lengths: Floats,
    *,
    questions_are_fixed: bool = False,
) -> WordTests | None:
    """Test each word for a difference between a group's replies and the rest, within strata.

    `has_word` has a row for each reply and a column for each word. A stratum is a set of replies
    that are alike in all but their group, and only replies of one stratum are compared.
    `questions_are_fixed` is for a study of a few prompts, whose findings are about those prompts
    alone. Return None if no word is common enough.

    This is the Cochran-Mantel-Haenszel test. A longer reply holds more words, but less than in
    proportion. So a word must be too common both for the group's share of the replies and for its
    share of their length.
    """
    strata = _renumbered(strata)
    group_counts = np.bincount(strata, in_group)
    other_counts = np.bincount(strata, ~in_group)
    has_both_sides = (group_counts * other_counts)[strata] > 0
    words = np.flatnonzero(has_word[has_both_sides].sum(axis=0) >= FEWEST_REPLIES)
    if not len(words):
        return None
    has_word = has_word[has_both_sides][:, words]
    in_group = in_group[has_both_sides]
    lengths = np.maximum(lengths[has_both_sides], 1)
    strata = _renumbered(strata[has_both_sides])
    questions = _renumbered(questions[has_both_sides])

    sizes = np.bincount(strata)
    share_of_replies = np.bincount(strata, in_group) / sizes
    share_of_length = np.bincount(strata, in_group * lengths) / np.bincount(strata, lengths)
    occurrences = _sums_by(strata, has_word, np.ones(len(in_group)))
    hypergeometric_variance = _hypergeometric_variance(occurrences, sizes, share_of_replies)

    # With many questions the claim is about questions in general, so one question's repeats count
    # as one.
    is_clustered = not questions_are_fixed and questions.max() + 1 >= _MIN_QUESTIONS_TO_CLUSTER
    # How many more of the group's replies hold each word than would by chance.
    excesses = []
    variances = []
    for expected_share in (share_of_replies, share_of_length):
        by_question = _sums_by(questions, has_word, in_group - expected_share[strata])
        excesses.append(by_question.sum(axis=0))
        clustered_variance = by_question.power(2).sum(axis=0) if is_clustered else 0.0
        variances.append(np.maximum(hypergeometric_variance, clustered_variance))

    # The half is the continuity correction. The weaker of the two tests decides.
    corrected_excesses = np.maximum(np.abs(excesses) - 0.5, 0)
    z_scores = corrected_excesses / np.sqrt(np.maximum(variances, 1e-12))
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


def _hypergeometric_variance(occurrences: "csr_array", sizes: Codes, shares: Floats) -> Floats:
    """Return the variance by chance of each word's count in the group, summed over the strata.

    A stratum of n replies, of which k hold the word and a share p are the group's, brings
    p (1 - p) k (n - k) / (n - 1).
    """
    weights = shares * (1 - shares) / (sizes - 1)
    return np.asarray((weights * sizes) @ occurrences - weights @ occurrences.power(2))


def _renumbered(codes: Codes) -> Codes:
    """Renumber codes from 0, leaving no number unused."""
    return np.unique(codes, return_inverse=True)[1]


def _sums_by(codes: Codes, has_word: "csr_array", weights: Floats) -> "csr_array":
    """Return, for each code and word, the total weight of the replies that hold the word."""
    from scipy.sparse import csr_array

    return csr_array((weights, (codes, np.arange(len(codes))))) @ has_word
