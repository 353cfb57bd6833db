"""How reports and pages speak of a scale's figures, and of a judge's agreement with people."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


class Figure(NamedTuple):
    """A figure of a calibration that a table or a card shows."""

    title: str
    # How it is printed: as a percentage, in percentage points, as a number, or with its sign.
    style: Literal["percent", "points", "score", "shift"]
    # The keys that lead to it in the JSON, joined by dots.
    path: str


@dataclass(frozen=True)
class Agreement:
    """The statistic by which a judge is compared with people, and the words that go with it."""

    # Its key in a judge's calibration.
    measure: Literal["pearson", "kappa"]
    name: str
    full_name: str
    symbol: str
    # The name of the statistic for the people's agreement among themselves.
    alpha_name: str
    # The title of the figure that compares a judge with each rater singly.
    with_each_rater: str
    # These two open a sentence that ends with "= 0.80".
    claim: str
    claim_with_raters: str
    # What is added to a claim if the raters saw masked text.
    on_masked_text: str
    # The table that has a row for each judge.
    table_title: str
    table_note: str
    table_columns: tuple[Figure, ...]
    # The figures that a page shows for one judge, and for the people.
    judge_figures: tuple[Figure, ...]
    people_figures: tuple[Figure, ...]
    # The note under the table that counts a judge's answers against the people's.
    confusion_note: str


_AGAINST_THE_OTHERS = Figure("One rater against the others", "score", "rater_against_rest")

BY_CORRELATION = Agreement(
    measure="pearson",
    name="Pearson",
    full_name="Pearson's r",
    symbol="r",
    alpha_name="ordinal alpha",
    with_each_rater="Pearson",
    claim="It correlates with the raters' mean at r",
    claim_with_raters="It correlates with the mean of {raters} at r",
    on_masked_text=", on masked text",
    table_title="Judges against the people's mean rating",
    table_note=(
        "Kappa is quadratic-weighted. For comparison, the study behind the contrast preset reports "
        "r = {paper_correlation} for its judge."
    ),
    table_columns=(
        Figure("Pearson", "score", "pearson"),
        Figure("Spearman", "score", "spearman"),
        Figure("Kendall", "score", "kendall"),
        Figure("Kappa", "score", "kappa"),
        Figure("Exact agreement", "percent", "exact_agreement"),
        Figure("Judge − people", "shift", "signed_error"),
    ),
    judge_figures=(
        Figure("Pearson", "score", "pearson"),
        Figure("Spearman", "score", "spearman"),
        Figure("Judge against the other raters", "score", "judge_against_rest"),
        _AGAINST_THE_OTHERS,
    ),
    people_figures=(
        Figure("Ordinal alpha", "score", "alpha"),
        Figure("Same score", "percent", "exact_agreement"),
        _AGAINST_THE_OTHERS,
    ),
    confusion_note="{items:,} items, scores rounded.",
)

BY_MATCHING = Agreement(
    measure="kappa",
    name="kappa",
    full_name="Cohen's kappa",
    symbol="kappa",
    alpha_name="nominal alpha",
    with_each_rater="Exact agreement",
    claim="It agrees with the raters' commonest answer at kappa",
    claim_with_raters="It agrees with {raters} at kappa",
    on_masked_text="",
    table_title="Judges against the people's commonest answer",
    table_note=(
        "Kappa and exact agreement leave out the items on which the raters are evenly split."
    ),
    table_columns=(
        Figure("Kappa", "score", "kappa"),
        Figure("Exact agreement", "percent", "exact_agreement"),
        Figure("Judge − people", "points", "signed_error"),
    ),
    judge_figures=(
        Figure("Cohen's kappa", "score", "kappa"),
        Figure("Same answer as most raters", "percent", "exact_agreement"),
    ),
    people_figures=(
        Figure("Nominal alpha", "score", "alpha"),
        Figure("Same score", "percent", "exact_agreement"),
    ),
    confusion_note="The people's answer is their commonest one.",
)


@dataclass(frozen=True)
class Wording:
    """What a report says of a scale. The defaults suit one whose figures are labels' shares."""

    agreement: Agreement = BY_MATCHING
    # The figures lie between 0 and 1, and are printed as percentages.
    in_percent: bool = True
    # The figure that means "no lead for either side", if there is one. Charts draw a line there.
    even: float | None = None
    # What a sentence calls the figure, and one label's share.
    measure: str = "the labels on “{title}”"
    measure_of_label: str = "the share of “{label}” on “{title}”"
    # Whether a rubric's title can stand for its only figure, as in "warmth was higher".
    named_by_title: bool = False
    # The label of a chart's axis.
    axis: str = "Share of the ratings (%)"
    # The title of the table of each group's figures, and the note that explains them.
    groups_title: str = "Each group's labels"
    figures_note: str = "The figures are the share of the ratings that give the label."
    # Beneath the list of items on the site.
    items_note: str = "The people's label is their commonest one."
    # For the report's methods section. `task` completes "Each reply was to be", and `task_note`
    # is any sentence that follows it.
    task: str = "given a label"
    task_note: str = ""
    # A sentence that is true only of ratings that were made on Foil's own pages.
    rating_page_note: str = ""
    # Also for the methods: how a judge's several verdicts on one item became one.
    combining_note: str = (
        "Labels are not averaged: its commonest one was taken, and an item with none is unscored."
    )
