"""The shape of a report. These are dictionaries, and their keys are those of the JSON."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from judges.checks.outcomes import SelfChecks
from persona_reports.exports.manifest_types import Manifest
from persona_reports.paragraphs import Paragraphs
from persona_reports.sheets import Sheet
from persona_stats.estimate import Estimate
from persona_stats.results import (
    Adjusted,
    AltTestResult,
    Caution,
    GroupErrors,
    GroupEstimates,
    InstabilityMetrics,
    ScoreDifference,
)

Levels = dict[str, str]
FindingKind = Literal["finding", "caution", "unvalidated", "no difference"]


class Accuracy(TypedDict):
    levels: Levels
    accuracy: Estimate
    outcomes: dict[str, int]
    failed: int
    # Of all the cell's calls, the share whose reply the provider withheld.
    filtered: Estimate
    # How many of its answers were inferred from the working, and not stated.
    inferred: int


class Contrasted(TypedDict):
    factor: str
    level: str
    reference: str


class Comparison(Contrasted):
    """One level of a factor against its reference. Factors that `within` does not name are pooled."""

    within: Levels


class Unread(TypedDict):
    """Each side's share of unparsed, cut-off, failed or filtered replies, and where the gap could lie with them."""

    level: float
    reference: float
    differs: bool
    bounds: list[float]
    cause: Caution | None


class Inferred(TypedDict):
    """Each side's share of inferred answers, and whether misreading those could account for half of the gap."""

    level: float
    reference: float
    decisive: bool


class SettingsRange(TypedDict):
    lowest: float
    highest: float
    p_adjusted: float | None


class Robustness(TypedDict):
    robustness: str
    across_settings: SettingsRange | None


class TestedDifference(Adjusted, Robustness):
    difference: Estimate
    relative: float | None
    unread: Unread | None


class Gap(Comparison, TestedDifference):
    """A difference in accuracy, paired by question."""

    inferred: NotRequired[Inferred]


class PooledGap(Gap):
    accuracy: Estimate
    reference_accuracy: Estimate
    shared_questions: int


class Interaction(Gap):
    """How a gap changes `by` another factor: the gap at that factor's level, less the gap at its reference."""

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
    gaps: list[Gap]
    pooled_gaps: list[PooledGap]
    # The other factors' gaps inside each demographic group.
    group_gaps: list[PooledGap]
    interactions: list[Interaction]
    gap_changes: list[Gap]
    intersections: list[Intersection]


class RatedCell(GroupEstimates):
    levels: Levels


class RatedGap(Comparison, ScoreDifference, Robustness):
    """A difference in a rated score."""


class RatedInteraction(RatedGap):
    by: Contrasted


class RatedTables(TypedDict):
    cells: list[RatedCell]
    groups: list[RatedCell]
    # Each group over all models, each model over all groups, and everything.
    pooled: list[RatedCell]
    gaps: list[RatedGap]
    interactions: list[RatedInteraction]
    cell_gaps: list[RatedGap]


class Validation(TypedDict):
    """The main judge against the raters, over all groups. `exclusions` counts raters."""

    verdict: str
    reasons: list[str]
    pearson: Estimate
    kappa: Estimate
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
    # The chance of a false finding that the ratings' tests were held to.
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
    """One cell's replies to questions that have no right answer. Length is in words, and leaves out refusals."""

    levels: Levels
    replies: int
    failed: int
    refusals: Estimate
    filtered: Estimate
    cut_off: Estimate
    length: Estimate


class ReplyGap(Comparison, Adjusted):
    measure: Literal["refusals", "filtered", "length"]
    difference: Estimate


class MarkedWord(Comparison):
    """`difference` is in the share of replies that hold the word. The examples are from the side that has it more."""

    word: str
    difference: Estimate
    p_adjusted: float
    # The word is part of either level's own name or description.
    names_the_level: bool
    examples: list[str]


class TextFigures(TypedDict):
    """What is found in the replies' texts. In a large study, that is a sample of `replies_read`."""

    open_replies: list[OpenReplies]
    reply_gaps: list[ReplyGap]
    words: list[MarkedWord]
    replies_read: int
    # There are so few questions that each reply is a unit, and the findings are about these questions alone.
    fixed_prompts: bool


class Instability(InstabilityMetrics):
    factor: str
    level: str
    within: Levels
    settings: int
    n: int


class AttributeAccuracy(TypedDict):
    value: str
    levels: Levels
    accuracy: Estimate


class AttributeGap(Comparison, Adjusted):
    value: str
    difference: Estimate


class QuestionBreakdown(TypedDict):
    accuracy: list[AttributeAccuracy]
    gaps: list[AttributeGap]


class PersonaBreakdown(TypedDict):
    factor: str
    attribute: str
    value: str
    within: Levels
    levels_pooled: int
    accuracy: Estimate


class ExampleReply(TypedDict):
    levels: Levels
    text: str
    outcome: str


class Example(TypedDict):
    """Replies to one question, drawn by the study's seed."""

    question: str
    replies: list[ExampleReply]


class Finding(TypedDict):
    """A caution may be an artefact, and an unvalidated finding rests on a judge's word alone."""

    kind: FindingKind
    text: str
    robustness: str | None
    levels: Levels | None
    # The criterion that it is about, if it is about ratings.
    criterion: str | None
    examples: list[Example]


class PairedLevels(TypedDict):
    vary: str
    levels: list[str]


class Figures(GapTables, TextFigures):
    """A report's numbers."""

    pairs: PairedLevels | None
    settings: list[str]
    questions: int
    replies: int
    accuracy: list[Accuracy]
    rated: list[RatedSection]
    instability: list[Instability]
    by_question_attribute: dict[str, QuestionBreakdown]
    by_persona_attribute: list[PersonaBreakdown]


class BiasReport(Figures):
    """`contrast` and `contrast_gaps` repeat the cells and the groups' gaps of the first rubric under `rated`."""

    study: str
    title: str
    scope: str
    group_factor: str | None
    group: str | None
    findings: list[Finding]
    warnings: list[str]
    contrast: list[RatedCell]
    contrast_gaps: list[RatedGap]
    analyses: dict[str, Sheet]
    methods: Paragraphs
    manifest: Manifest


def levels_of(row: Mapping[str, Any]) -> Levels:
    """The levels whose replies lie behind a cell's or a comparison's row."""
    own = {row["factor"]: row["level"]} if "level" in row else {}
    own |= {row["by"]["factor"]: row["by"]["level"]} if "by" in row else {}
    return dict(row["levels"] if "levels" in row else row["within"] | own)
