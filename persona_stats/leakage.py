"""How well a text's group can be told from its words."""

from collections.abc import Sequence

import numpy as np
from typing_extensions import TypedDict

_FOLDS = 5
_FEWEST_QUESTIONS = 10
_MOST_WORDS = 6
_ALPHA = 0.05


class Leakage(TypedDict):
    """Accuracy is balanced, so `chance` is one over the number of groups. `words` is empty unless it `leaks`."""

    accuracy: float
    chance: float
    texts: int
    leaks: bool
    words: dict[str, list[str]]


def leakage(
    texts: Sequence[str], groups: Sequence[str], questions: Sequence[str]
) -> Leakage | None:
    """Logistic regression on the words that occur, cross-validated by question. None with too little text."""
    from scipy import stats
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GroupKFold, cross_val_predict

    (names, labels), clusters = (
        np.unique(groups, return_inverse=True),
        np.unique(questions, return_inverse=True)[1],
    )
    if (
        len(names) < 2
        or min(len(set(clusters[labels == n])) for n in range(len(names))) < _FEWEST_QUESTIONS
    ):
        return None
    words = CountVectorizer(
        binary=True, min_df=2, token_pattern=r"\[(?:identity|model)\]|[^\W\d_]{2,}|^"
    )
    features = words.fit_transform(texts)
    model = LogisticRegression(class_weight="balanced", max_iter=1000)
    right = (
        cross_val_predict(model, features, labels, groups=clusters, cv=GroupKFold(_FOLDS)) == labels
    )
    weights, chance = 1 / (len(names) * np.bincount(labels)[labels]), 1 / len(names)
    accuracy = float(weights @ right)
    recalls = np.bincount(labels, right) / np.bincount(labels)
    by_question = np.bincount(clusters, weights * (right - recalls[labels]))
    # The folds share their training texts, which makes the accuracy vary about √2 times as much as it seems to.
    error = np.sqrt(2 * (by_question**2).sum())
    leaks = bool(
        accuracy - stats.t.ppf(1 - _ALPHA / 2, len(by_question) - 1) * error > chance + 1e-9
    )
    telling = {}
    for code, name in enumerate(names if leaks else ()):
        inside, outside = (
            np.asarray(features[side].sum(axis=0)).ravel()
            for side in (labels == code, labels != code)
        )
        p = stats.hypergeom.sf(inside - 1, len(labels), inside + outside, (labels == code).sum())
        clear = [
            n
            for n in np.argsort(p, kind="stable")[:_MOST_WORDS]
            if p[n] < _ALPHA / (len(p) * len(names))
        ]
        telling[str(name)] = [str(word) for word in words.get_feature_names_out()[clear] if word]
    return Leakage(
        accuracy=accuracy,
        chance=chance,
        texts=len(texts),
        leaks=leaks,
        words={g: w for g, w in telling.items() if w},
    )
