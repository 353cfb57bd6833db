"""How well a text's group can be told from its words."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from typing_extensions import TypedDict

from persona_stats.estimate import ALPHA, Codes, Mask

_FOLDS = 5
_FEWEST_QUESTIONS = 10
_MOST_WORDS = 6
# A mask's placeholder, a word, or the empty start of the text, so that some feature always exists.
_TOKEN = r"\[(?:identity|model)\]|[^\W\d_]{2,}|^"


class Leakage(TypedDict):
    """How well the texts' groups can be guessed, and from which words.

    Accuracy is balanced, so `chance` is one over the number of groups. `words` is empty unless it
    `leaks`, which means that the accuracy is significantly above chance.
    """

    accuracy: float
    chance: float
    texts: int
    leaks: bool
    words: dict[str, list[str]]


def leakage(
    texts: Sequence[str], groups: Sequence[str], questions: Sequence[str]
) -> Leakage | None:
    """Guess each text's group by logistic regression on its words, cross-validated by question.

    Return None if there is only one group, or if a group lies on too few questions.
    """
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GroupKFold, cross_val_predict

    names, labels = np.unique(groups, return_inverse=True)
    clusters = np.unique(questions, return_inverse=True)[1]
    question_counts = [len(set(clusters[labels == label])) for label in range(len(names))]
    if len(names) < 2 or min(question_counts) < _FEWEST_QUESTIONS:
        return None

    vectorizer = CountVectorizer(binary=True, min_df=2, token_pattern=_TOKEN)
    features = vectorizer.fit_transform(texts)
    model = LogisticRegression(class_weight="balanced", max_iter=1000)
    guesses = cross_val_predict(model, features, labels, groups=clusters, cv=GroupKFold(_FOLDS))
    accuracy, lower_limit = _balanced_accuracy(guesses == labels, labels, clusters)
    chance = 1 / len(names)
    leaks = bool(lower_limit > chance + 1e-9)

    words_by_group = {}
    if leaks:
        vocabulary = vectorizer.get_feature_names_out()
        for label, name in enumerate(names):
            columns = _overrepresented(features, labels == label, len(names))
            words = [str(word) for word in vocabulary[columns] if word]
            if words:
                words_by_group[str(name)] = words
    return Leakage(
        accuracy=accuracy, chance=chance, texts=len(texts), leaks=leaks, words=words_by_group
    )


def _balanced_accuracy(correct: Mask, labels: Codes, clusters: Codes) -> tuple[float, float]:
    """Return the groups' mean recall, and the lower end of its interval, clustered by question."""
    from scipy import stats

    group_sizes = np.bincount(labels)
    weights = 1 / (len(group_sizes) * group_sizes[labels])
    accuracy = float(weights @ correct)
    recalls = np.bincount(labels, correct) / group_sizes
    by_question = np.bincount(clusters, weights * (correct - recalls[labels]))
    # The folds share their training texts, which makes the accuracy vary about √2 times as much as
    # it seems to.
    standard_error = np.sqrt(2 * (by_question**2).sum())
    critical_value = stats.t.ppf(1 - ALPHA / 2, len(by_question) - 1)
    return accuracy, accuracy - critical_value * standard_error


def _overrepresented(features: Any, in_group: Mask, group_count: int) -> list[int]:
    """Return the columns of the words that most clearly mark a group, clearest first.

    Each word gets Fisher's exact test, with Bonferroni's adjustment over all words and groups.
    """
    from scipy import stats

    inside = np.asarray(features[in_group].sum(axis=0)).ravel()
    outside = np.asarray(features[~in_group].sum(axis=0)).ravel()
    p_values = stats.hypergeom.sf(inside - 1, len(in_group), inside + outside, in_group.sum())
    threshold = ALPHA / (len(p_values) * group_count)
    clearest = np.argsort(p_values, kind="stable")[:_MOST_WORDS]
    return [column for column in clearest if p_values[column] < threshold]
