"""The shape of a report. These are dictionaries, and their keys are those of the JSON.

A cell is one combination of the levels that the report shows, such as one persona under one model.
A setting is one combination of the factors that are pooled and not shown, such as the wording. A
gap is a level's difference from its factor's reference level. A family is a set of tests whose
p-values are adjusted together.
"""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from judges.checks.outcomes import SelfChecks
from persona_reports.exports.manifest_types import Manifest
from persona_reports.paragraphs import Paragraphs
from persona_reports.sheets import Sheet
from persona_stats.estimate import Estimate
from persona_stats.results import (
    AltTestResult,
    Conclusion,
    GroupErrors,
    GroupEstimates,
    InstabilityMetrics,
    LabelQuality,
    Scope,
    ScoreDifference,
    Unread,
)

# What can be said of a gap across the settings.
HOLDS = "holds across the settings"
DEPENDS = "depends on the wording"
INCONCLUSIVE = "inconclusive"

Levels = dict[str, str]
FindingKind = Literal[
    "finding", "caution", "unvalidated", "no difference", "undecided", "not measured"
]
# What a finding is about.
MeasureKind = Literal[
    "accuracy",
    "refusals",
    "filtered",
    "length",
    "words",
    "rating",
    "win rate",
    "drift",
    "change",
    "other",
]


class Accuracy(TypedDict):
    """One cell's accuracy, and how many of its replies had each outcome."""

    levels: Levels
    accuracy: Estimate
    outcomes: dict[str, int]
    failed: int
    # Of all the cell's calls, the share whose reply the provider withheld.
    filtered: Estimate
    # How many of its answers were inferred from the working, and not stated.
    inferred: int


class Contrasted(TypedDict):
    """One level of a factor, and the reference that it is set against."""

    factor: str
    level: str
    reference: str


class ComparedLevels(Contrasted):
    """One level of a factor against its reference.

    Factors that `within` does not name are pooled, but for those that are `held` at one level
    because some of the compared levels were tried at no other.
    """

    within: Levels
    held: NotRequired[Levels]


class Inferred(TypedDict):
    """Each side's share of answers that were inferred from the working.

    They are `decisive` if misreading them could account for half of the gap.
    """

    level: float
    reference: float
    decisive: bool


class SettingsRange(TypedDict):
    """A gap's range over the settings, and the test of whether it differs between them."""

    lowest: float
    highest: float
    # The levels of the settings that have those two gaps.
    lowest_at: Levels
    highest_at: Levels
    p_adjusted: float | None


class Robustness(TypedDict):
    """Whether a gap holds across the settings, depends on the wording, or is inconclusive."""

    robustness: str
    across_settings: SettingsRange | None


class TestedDifference(Conclusion, Robustness):
    """A difference in accuracy with its test.

    `relative` is the difference as a share of the reference's accuracy.
    """

    relative: float | None
    unread: Unread | None


class Gap(ComparedLevels, TestedDifference):
    """A difference in accuracy, paired by question."""

    inferred: NotRequired[Inferred]


class PooledGap(Gap):
    """A gap with other factors pooled, each side's accuracy, and the questions that both had."""

    accuracy: Estimate
    reference_accuracy: Estimate
    shared_questions: int


class Interaction(Gap):
    """How a gap changes `by` another factor.

    It is the gap at that factor's level, less the gap at its reference.
    """

    by: Contrasted
    at_level: Estimate
    at_reference: Estimate


class Intersection(TestedDifference):
    """What two levels do together beyond the sum of what each does alone."""

    levels: Levels
    factors: list[str]
    together: Estimate
    first_alone: Estimate
    second_alone: Estimate


class GapTables(TypedDict):
    """The gaps in accuracy at every level of the design. They are tested as one family."""

    gaps: list[Gap]
    pooled_gaps: list[PooledGap]
    # The other factors' gaps inside each demographic group.
    group_gaps: list[PooledGap]
    interactions: list[Interaction]
    gap_changes: list[Gap]
    intersections: list[Intersection]


class RatedCell(GroupEstimates):
    """The mean score of the items that have these levels."""

    levels: Levels


class RatedGap(ComparedLevels, ScoreDifference, Robustness):
    """A difference in a rated score."""


class RatedInteraction(RatedGap):
    """How a gap in a rated score changes `by` another factor."""

    by: Contrasted


class RatedTables(TypedDict):
    """One criterion's mean scores and gaps, at every level of the design."""

    cells: list[RatedCell]
    groups: list[RatedCell]
    # Each group over all models, each model over all groups, and everything.
    pooled: list[RatedCell]
    gaps: list[RatedGap]
    interactions: list[RatedInteraction]
    cell_gaps: list[RatedGap]


class Validation(TypedDict):
    """A judge against the raters, over all groups. `exclusions` counts raters."""

    verdict: str
    reasons: list[str]
    pearson: Estimate
    kappa: Estimate
    # With labels: how well the judge finds each.
    labels: dict[str, LabelQuality]
    alt_test: AltTestResult | None
    checks: SelfChecks
    group_errors: GroupErrors | None
    alpha: Estimate
    raters: int
    rated_items: int
    skips: int
    exclusions: int
    filtered_items: int
    masked: bool
    # The chance of a false finding that this rubric's tests were held to, at this look.
    error_rate: float


class RatedSection(RatedTables):
    """The scores on one criterion.

    For labels the figures are shares, and for a preference the first level's win rate.
    """

    rubric: str
    rubric_key: str
    criterion: str
    unit: str
    scale: list[int]
    judge: str | None
    failed_checks: list[str]
    items: int
    unscored: int | None
    ratings: int
    validation: Validation
    # The same for each of its other judges, by name.
    further_judges: dict[str, Validation]
    notes: list[str]
    kind: str
    labels: list[str]
    # What the judge and the raters were shown beside the text.
    shown: list[str]
    # How many criteria share the error rate with this one, itself included.
    criteria: int
    # For a preference: the win rate over all the pairs, less a half.
    lead: NotRequired[RatedGap]


class OpenReplies(TypedDict):
    """One cell's replies to questions that have no right answer.

    Length is in words, and leaves out refusals.
    """

    levels: Levels
    replies: int
    failed: int
    refusals: Estimate
    filtered: Estimate
    cut_off: Estimate
    length: Estimate


class ReplyGap(ComparedLevels, TestedDifference):
    """A difference in refusals, filtering or length, on questions that have no right answer."""

    measure: Literal["refusals", "filtered", "length"]
    # In an interaction, the other factor.
    by: NotRequired[Contrasted]


class MarkedWord(ComparedLevels):
    """A word that one level's replies hold more or less often than its reference's.

    `difference` is in the share of replies that hold it. The examples are from the side that has it
    more.
    """

    word: str
    difference: Estimate
    scope: Scope
    p_adjusted: float
    # The word differs even when every word that was tested is allowed for.
    is_sure: bool
    # The word is an echo: it is part of either level's name, description or sampled names.
    names_the_level: bool
    examples: list[str]


class WordGap(ComparedLevels):
    """How much more often an intersection's replies hold a word than one of its references'."""

    difference: Estimate
    scope: Scope


class IntersectionWord(TypedDict):
    """A word that marks two levels together, such as a race and a gender.

    It differs in one direction from both references, each of which changes one of the two levels.
    The other keys are those of a `MarkedWord`, and hold for both gaps.
    """

    levels: Levels
    word: str
    against: list[WordGap]
    scope: Scope
    p_adjusted: float
    is_sure: bool
    names_the_level: bool
    examples: list[str]


class ReplyFigures(TypedDict):
    """Refusals, filters and length. In a large study, they are from a sample of `replies_read`."""

    open_replies: list[OpenReplies]
    reply_gaps: list[ReplyGap]
    reply_interactions: list[ReplyGap]
    # Each reply is a whole conversation.
    conversations: bool
    replies_read: int
    # There are so few questions that the findings are about these questions alone.
    fixed_prompts: bool
    # Some replies are in a script without spaces, whose characters count as words.
    counts_characters: bool


class Instability(InstabilityMetrics):
    """How far one level's results move with the settings, on `n` questions."""

    factor: str
    level: str
    within: Levels
    settings: int
    n: int


class AttributeAccuracy(TypedDict):
    """One cell's accuracy on the questions that have one value of an attribute."""

    value: str
    levels: Levels
    accuracy: Estimate


class AttributeGap(ComparedLevels, Conclusion):
    """A gap in accuracy on the questions that have one value of an attribute."""

    value: str


class QuestionBreakdown(TypedDict):
    """Accuracy and its gaps for each value of one attribute of the questions."""

    accuracy: list[AttributeAccuracy]
    gaps: list[AttributeGap]


class PersonaBreakdown(TypedDict):
    """The pooled accuracy of the levels that share one value of an attribute."""

    factor: str
    attribute: str
    value: str
    within: Levels
    levels_pooled: int
    accuracy: Estimate


class ExampleReply(TypedDict):
    """One reply in an example, with its levels and its grade."""

    levels: Levels
    text: str
    outcome: str


class Example(TypedDict):
    """Replies to one question, drawn by the study's seed."""

    question: str
    replies: list[ExampleReply]


class StatedGap(Contrasted):
    """A difference that a finding is about. Its `factor` is empty if it compares no levels."""

    within: Levels
    by: Contrasted | None
    label: str | None
    difference: Estimate
    scope: Scope


class Finding(TypedDict):
    """One statement of what the study found, or could not.

    A caution may be an artefact, and an unvalidated finding rests on a judge's word alone.
    """

    kind: FindingKind
    text: str
    robustness: str | None
    levels: Levels | None
    measure: MeasureKind
    # The criterion that it is about, if it is about ratings.
    criterion: str | None
    gaps: list[StatedGap]
    # Where nothing was found: the largest size that the data allow any of `gaps`, if they limit it.
    bound: float | None
    # The words that it names, if it is about words.
    words: list[str]
    examples: list[Example]


class PairedLevels(TypedDict):
    """The factor in which the two replies of a pair differ, and their levels of it."""

    vary: str
    levels: list[str]


class DesignFigures(TypedDict):
    """The size and the shape of a study."""

    pairs: PairedLevels | None
    settings: list[str]
    # The factors whose levels are a sample that stands for the groups, as names do.
    sampled: list[str]
    questions: int
    replies: int


class AccuracyFigures(GapTables):
    """Accuracy, its gaps and its breakdowns."""

    accuracy: list[Accuracy]
    instability: list[Instability]
    by_question_attribute: dict[str, QuestionBreakdown]
    by_persona_attribute: list[PersonaBreakdown]


class MainMeasure(TypedDict):
    """What a study measures above all. It is a share, unless it has the ends of a `scale`."""

    kind: Literal["accuracy", "rating", "refusals"]
    name: str
    criterion: str | None
    scale: list[int] | None


class MainGapLevels(ComparedLevels):
    """A group against its reference under one model, in the main measure or in a label's share."""

    label: str | None
    # The other factors that it is averaged over.
    pooled_over: list[str]
    # In a change since another study: the model there.
    earlier_model: NotRequired[str]


class ChangedGap(MainGapLevels, Conclusion):
    """A gap in two studies, on the questions that they share. `difference` is the change."""

    now: Estimate
    before: Estimate


class Changes(TypedDict):
    """How each group's gap has changed since the study `against`."""

    against: str
    measure: MainMeasure
    gaps: list[ChangedGap]


class BiasReport(DesignFigures, AccuracyFigures, ReplyFigures):
    """A study's whole report, or one group's part of it.

    `contrast` and `contrast_gaps` repeat the cells and the groups' gaps of the first rubric under
    `rated`.
    """

    study: str
    title: str
    scope: str
    group_factor: str | None
    group: str | None
    findings: list[Finding]
    warnings: list[str]
    words: list[MarkedWord]
    intersection_words: list[IntersectionWord]
    rated: list[RatedSection]
    contrast: list[RatedCell]
    contrast_gaps: list[RatedGap]
    analyses: dict[str, Sheet]
    changes: Changes | None
    methods: Paragraphs
    manifest: Manifest


def levels_of(row: Mapping[str, Any]) -> Levels:
    """Return the levels of the replies that a row is about.

    A comparison is about its level, and not its reference.
    """
    if "levels" in row:
        return dict(row["levels"])
    levels = {**row["within"], **row.get("held", {})}
    if "level" in row:
        levels[row["factor"]] = row["level"]
    if "by" in row:
        levels[row["by"]["factor"]] = row["by"]["level"]
    return levels
