"""Which criteria a report shows, and the titles and names that tell them apart.

A criterion is one question of a rubric, and a section is the report's part about one criterion.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from annotation.models import Rater
from generation.models import Study
from judges.scoring.frames import StudyScores, every_criterion

# Fewer ratings than this could be the same on two rubrics by chance.
_FEWEST_TO_BE_A_COPY = 10


class Shown(NamedTuple):
    """A criterion's scores, with a title and a name that no other in the report has."""

    rated: StudyScores
    title: str
    name: str


def shown_criteria(study: Study) -> tuple[list[Shown], list[str]]:
    """Return the criteria to report, and a warning for each that only repeats another's ratings."""
    # A default rubric may have neither a judge nor a campaign.
    in_use = [
        rated
        for rated in every_criterion(study)
        if not rated.items.empty and (rated.judges or rated.campaigns)
    ]
    originals = _originals_of_copies(in_use)
    kept = [place for place in range(len(in_use)) if place not in originals]
    criteria = [in_use[place] for place in kept]
    shown = list(map(Shown, criteria, distinct_titles(criteria), _distinct_names(criteria)))

    warnings = []
    for copy, original in originals.items():
        copied = in_use[copy].rubric.spec
        warnings.append(
            f"The ratings imported for “{copied.title}” under the rubric '{copied.name}' repeat "
            f"those for “{shown[kept.index(original)].title}” under "
            f"'{in_use[original].rubric.spec.name}', and are reported only there."
        )
    return shown, warnings


def distinct_titles(criteria: Sequence[StudyScores]) -> list[str]:
    """Return the criteria's titles, adding to any that are alike its rubric's name or version."""
    specs = [rated.rubric.spec for rated in criteria]
    title_counts = Counter(spec.title.casefold() for spec in specs)
    rubric_counts = Counter((spec.title.casefold(), spec.name) for spec in specs)
    versions: Counter[tuple[str, str]] = Counter()
    titles = []
    for spec in specs:
        title_and_name = (spec.title.casefold(), spec.name)
        versions[title_and_name] += 1
        if title_counts[spec.title.casefold()] == 1:
            titles.append(spec.title)
        elif rubric_counts[title_and_name] == 1:
            titles.append(f"{spec.title} ({spec.name})")
        else:
            titles.append(f"{spec.title} ({spec.name}, version {versions[title_and_name]})")
    return titles


def _distinct_names(criteria: Sequence[StudyScores]) -> list[str]:
    """Return for each criterion the plainest name by which it, and no earlier one, is found."""
    names: list[str] = []
    for rated in criteria:
        spec = rated.rubric.spec
        candidates = [spec.criterion_name]
        has_namesake = any(
            other.whole.spec.name == spec.name and other.whole.key != rated.whole.key
            for other in criteria[: len(names)]
        )
        if not has_namesake:
            candidates.append(f"{spec.name}.{spec.criterion_name}")
        names.append(next((name for name in candidates if name not in names), rated.rubric.key))
    return names


def _originals_of_copies(criteria: Sequence[StudyScores]) -> dict[int, int]:
    """Map the place of each criterion whose ratings another rubric also has to that other's place.

    Of two such, the one that stays has more ratings, or else a judge, or else comes first.
    """
    if len({rated.whole.key for rated in criteria}) < 2:
        return {}
    ratings = [_imported_ratings(rated) for rated in criteria]
    best_first = sorted(
        range(len(criteria)),
        key=lambda place: (-len(criteria[place].people), not criteria[place].judges),
    )
    originals: dict[int, int] = {}
    kept: list[int] = []
    for place in best_first:
        for other in kept:
            is_another_rubric = criteria[other].whole.key != criteria[place].whole.key
            if is_another_rubric and _is_a_copy(criteria[place], ratings[place], ratings[other]):
                originals[place] = other
                break
        else:
            kept.append(place)
    return originals


def _is_a_copy(
    rated: StudyScores, ratings: set[tuple[object, ...]], others: set[tuple[object, ...]]
) -> bool:
    """Tell whether all of a criterion's ratings are among some others, and not by chance."""
    is_all_imported = len(ratings) == len(rated.people)
    varies = rated.people["score"].nunique() > 1
    return is_all_imported and varies and len(ratings) >= _FEWEST_TO_BE_A_COPY and ratings <= others


def _imported_ratings(rated: StudyScores) -> set[tuple[object, ...]]:
    """Return the item, the rater's name in the file, and the answer of each imported rating."""
    raters = Rater.objects.filter(campaign__in=rated.campaigns, campaign__imported=True)
    names = rated.people["rater"].map(dict(raters.values_list("id", "imported_name")))
    ratings = rated.people.assign(rater=names).dropna(subset="rater")
    return set(zip(ratings["item"], ratings["rater"], ratings["score"], strict=True))
