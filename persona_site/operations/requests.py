"""What each operation can be asked.

A field is at once a flag, a keyword argument, an API field and a form field. The functions at the
top read the looser forms that people type, and leave anything else for pydantic to refuse.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
)

from annotation.campaigns.plan import CampaignPlan
from annotation.defaults import LINK_DAYS
from generation.studyfile.spec import Parameters
from judges.defaults import DEFAULT_EPSILON, DEFAULT_WIDTH, MAX_SELF_CHECK_ITEMS, SELF_CHECK_ITEMS
from persona_core.documents import Document
from persona_core.sections import EncodingName, Section, Unquoted
from persona_measures.rubrics.spec import RubricSpec
from persona_site.operations.typed import assignments, listed


def _read_list(value: Any) -> Any:
    """Read a single text as a list of one."""
    return [value] if isinstance(value, str) else value


def _read_names(value: Any) -> Any:
    """Read a list of names from one text or several, each of which may hold commas."""
    value = _read_list(value)
    if not isinstance(value, list | tuple):
        return value
    return [name for text in value for name in listed(str(text))]


def _read_assignments(value: Any) -> Any:
    """Read a dictionary of texts from a mapping, or from texts of the form NAME=VALUE."""
    if isinstance(value, Mapping):
        return {str(name): str(assigned) for name, assigned in value.items()}
    value = _read_list(value)
    if not isinstance(value, list | tuple):
        return value
    parts = []
    for text in map(str, value):
        # A level's name may hold a comma, so only a text with several assignments is cut at them.
        if text.count("=") > 1:
            parts += listed(text)
        else:
            parts.append(text)
    return assignments(parts)


def _read_parameters(value: Any) -> Any:
    """Read each model's parameters from a mapping, or from texts such as "openai/m:seed=1".

    Parameters that name no model go under the empty key.
    """
    if isinstance(value, Mapping):
        named = {name: entry for name, entry in value.items() if "/" in str(name) or name == ""}
        unnamed = {name: entry for name, entry in value.items() if name not in named}
        if unnamed:
            named[""] = unnamed
        return named
    if isinstance(value, str):
        value = value.splitlines()
    if not isinstance(value, list | tuple):
        return value
    lines = [str(line) for line in value if str(line).strip()]
    by_model: dict[str, dict[str, Any]] = {}
    for name, text in assignments(lines).items():
        model, _, key = name.rpartition(":")
        parameters = by_model.setdefault(model.strip(), {})
        parameters[key.strip()] = Unquoted(text)
    return by_model


def _read_paired_levels(value: Any) -> Any:
    """Read a factor and two of its levels from "factor=a,b", a mapping or a pair."""
    if isinstance(value, str):
        value = assignments([value])
    try:
        if isinstance(value, Mapping):
            [value] = value.items()
        factor, levels = value
        first, second = listed(levels) if isinstance(levels, str) else map(str, levels)
    except (TypeError, ValueError):
        raise ValueError(
            "give a factor and two of its levels, such as performance=high,low."
        ) from None
    return factor, [first, second]


def _validate_count_or_all(value: Any) -> Any:
    """Refuse anything but "all" or a whole number from one to a billion."""
    text = str(value)
    # Eleven digits are already too many, and Python refuses to convert thousands of them.
    is_count = text.isdecimal() and 1 <= int(text[:11]) <= 10**9
    if value != "all" and not is_count:
        raise ValueError(f"'{value}' is neither 'all' nor a number from 1 to 1,000,000,000.")
    return value


def _items_to_check(value: Any) -> Any:
    """Read True as the usual number of items, and False as no check."""
    if isinstance(value, bool):
        return SELF_CHECK_ITEMS if value else None
    return value


def _path_as_text(value: Any) -> Any:
    """Read a path as its text."""
    return str(value) if isinstance(value, Path) else value


Models = Annotated[list[str], BeforeValidator(_read_list)]
Names = Annotated[list[str], BeforeValidator(_read_names)]
Assignments = Annotated[dict[str, str], BeforeValidator(_read_assignments)]
Columns = Annotated[
    Assignments, Field(description="read Foil's column OURS from the file's column THEIRS")
]
Encoding = Annotated[
    EncodingName | None,
    Field(description="the encoding of a text file, such as windows-1250 or shift-jis"),
]
ByModel = Annotated[
    dict[str, Parameters],
    BeforeValidator(_read_parameters),
    WithJsonSchema({"type": ["object", "array", "string"]}),
]
PairedLevels = Annotated[
    tuple[str, list[str]], BeforeValidator(_read_paired_levels), WithJsonSchema({"type": "string"})
]
Batch = Annotated[
    bool | None,
    Field(description="use the provider's batch endpoint: half the price, within a day"),
]
FileName = Annotated[str | None, BeforeValidator(_path_as_text)]
RubricName = Annotated[
    FileName, Field(description="a rubric's name or file, if not the study's main one")
]
SkipUngradable = Annotated[
    bool, Field(description="leave out the rows whose right answer Foil cannot grade")
]
Group = Annotated[str | None, Field(description="only this demographic group")]
JudgeNames = Annotated[
    Names, Field(description="the raters that are judges, for a file with no 'kind' column")
]
DryRun = Annotated[bool, Field(description="check the file, and store nothing")]
GraderName = Annotated[str | None, Field(description="the grader's name (default auto)")]
Links = Annotated[int, Field(ge=0, le=10_000)]
Labels = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=100)]],
    Field(max_length=10_000, description="who is to get a link; each label makes one"),
]
Days = Annotated[
    float, Field(ge=0, le=3650, description=f"how long the links work (default {LINK_DAYS})")
]


class Options(Section):
    """An operation's options. One that it does not know is refused."""

    model_config = ConfigDict(extra="forbid")

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_truth_for_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        """Refuse true or false as a size, such as a margin, which pydantic would read as 1 or 0."""
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and annotation in (float, float | None):
            raise ValueError("must be a number")
        return value

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Validate these values as options. None stands for an option that was not given."""
        chosen = {name: value for name, value in values.items() if value is not None}
        # A document with no name words pydantic's errors as Foil's, with no file or line.
        return Document("", chosen).validate(cls)

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> Self:
        """Pick these options out of a command's or a form's values. An empty one was not given."""
        chosen = {name: values.get(name) for name in cls.model_fields if values.get(name) != ""}
        return cls.of(**chosen)


class RunOptions(Options):
    """How a study's calls are made."""

    concurrency: int | None = Field(
        None, ge=1, le=1000, description="API calls at once, per model (default 16)"
    )
    batch: Batch = None


class StudyOptions(Options):
    """Changes to a study file or a preset."""

    model: Models = Field([], description="replaces the models")
    judge: Models = Field([], description="replaces the judges")
    tutor: Models = Field(
        [], description="a model to talk with the persona, as in the preset tutoring"
    )
    questions: FileName = Field(None, description="a file or folder of questions")
    column: Columns = {}
    encoding: Encoding = None
    limit: Annotated[int | Literal["all"], BeforeValidator(_validate_count_or_all)] | None = Field(
        None, description="how many questions, or 'all'"
    )
    repeats: int | None = Field(None, ge=1, le=1000, description="tries per question")
    probes: bool = Field(False, description="add the logit lens and patching (local models only)")
    name: str | None = Field(None, description="the name to store the study under")
    upgrade: bool = Field(
        False, description="move a stored study to today's wording of its preset and rubrics"
    )
    skip_ungradable: SkipUngradable = False
    parameters: ByModel = Field(
        {}, description="more to send to the models that play the persona, or to the one named"
    )


class PowerOptions(Options):
    """The gaps that a study should be able to detect."""

    gap: float | None = Field(
        None, ge=0.1, le=100, description="the gap in accuracy to plan for, in points (default 10)"
    )
    rated_gap: float | None = Field(
        None,
        ge=0.01,
        le=100,
        description="the gap in ratings to plan for (default 15 percent of the scale)",
    )
    pilot: str | None = Field(
        None, description="a stored study whose data take the place of assumptions"
    )


class PlanOptions(PowerOptions, StudyOptions):
    """Options for planning a study."""

    batch: Batch = None


class StartOptions(RunOptions, StudyOptions):
    """Options for starting a study."""


class SentStudy(Options):
    """A study file that came through the site or the API."""

    text: str | None = None
    preset: str | None = None


class RegradeOptions(RunOptions):
    """Options for grading a study's replies again."""

    model: str | None = Field(None, description="also have this model read the unparsed replies")
    inferred: bool = Field(
        False, description="have that model also read the replies whose answer was inferred"
    )


class ResponsesImport(Options):
    """How to read a file of replies, and what to compare in it."""

    factors: Names = Field([], description="the columns that are factors")
    compare: Assignments = Field({}, description="a factor and its reference level")
    group: str | None = Field(
        None, description="the factor whose levels are the demographic groups"
    )
    pair: PairedLevels | None = Field(None, description="the two levels to pair")
    model: str = Field("imported", max_length=300, description="for rows with no 'model' column")
    grader: GraderName = None
    rubric: RubricName = None
    column: Columns = {}
    encoding: Encoding = None
    dry_run: DryRun = False
    skip_ungradable: SkipUngradable = False


class RatingsImport(Options):
    """How to read a file of ratings and verdicts."""

    rubric: RubricName = None
    judges: JudgeNames = []
    column: Columns = {}
    encoding: Encoding = None
    dry_run: DryRun = False
    by: Names = Field(
        [], description="columns that describe the raters, by which they can later be compared"
    )


class GradeOptions(Options):
    """How to read and grade a file of replies."""

    grader: GraderName = None
    explain: bool = Field(
        False,
        description="add whether each answer was stated or inferred, by which rule, and where",
    )
    column: Columns = {}
    encoding: Encoding = None
    skip_ungradable: SkipUngradable = False


class JudgeOptions(RunOptions):
    """Judges to add, revise, check or retire."""

    judge: Models = Field([], description="a model to add as a judge")
    method: Literal["reason", "probabilities", "sampling"] | None = Field(
        None, description="how the new judges score"
    )
    samples: int | None = Field(None, ge=2, le=50, description="per order, for sampling")
    prompt: str | None = Field(
        None, max_length=20_000, description="instructions for the new judges, beside the rubric"
    )
    rubric: RubricName = None
    retire: str | None = Field(None, description="stop using a judge; its verdicts are kept")
    check: Annotated[int | None, BeforeValidator(_items_to_check)] = Field(
        None,
        ge=2,
        le=MAX_SELF_CHECK_ITEMS,
        description=(
            f"run the judges' self-checks on N items (default {SELF_CHECK_ITEMS}), "
            "and on more while they are undecided"
        ),
    )
    dry_run: bool = Field(
        False, description="say the most that the self-checks can cost, and call no model"
    )
    revise: str | None = Field(
        None, description="add a new version of this judge, with the prompt and the examples"
    )
    example: Names = Field([], description="rated items for the new version to learn from")
    drop_example: list[int] = Field(
        [], description="the number of an example that the new version is to go without"
    )
    criterion: str | None = Field(
        None, description="the criterion on which to revise a judge that scores several"
    )
    parameters: ByModel = Field(
        {}, description="more to send to the new judges, such as reasoning_effort=low"
    )


class NewCampaign(Options):
    """A rating campaign to open, and whom to invite to it."""

    plan: CampaignPlan = CampaignPlan.model_validate({})
    rubric: RubricSpec | None = Field(
        None, description="a rubric written out, in place of the one that the plan names"
    )
    invite: Links | None = Field(
        None, description="invitation links to make (default: as many raters as it needs)"
    )
    label: Labels = []
    days: Days = LINK_DAYS


class CampaignExtension(Options):
    """Items and invitations to add to a campaign."""

    sample: int | None = Field(None, ge=1, le=1_000_000, description="items to add to the sample")
    invite: Links = Field(0, description="invitation links to make")
    label: Labels = []
    days: Days = LINK_DAYS


class CalibrationOptions(Options):
    """How to compare judges with human raters."""

    reference: str | None = Field(None, description="the group that the others are compared with")
    epsilon: float = Field(
        DEFAULT_EPSILON,
        ge=0,
        le=1,
        description=(
            "the alt-test's allowance: 0.2 for experts, 0.1 for a crowd "
            f"(default {DEFAULT_EPSILON})"
        ),
    )
    width: float = Field(
        DEFAULT_WIDTH,
        ge=0.001,
        le=1000,
        description=f"the interval width to plan for (default {DEFAULT_WIDTH})",
    )
    rubric: FileName = Field(None, description="which rubric's scores, where there are several")
    criterion: str | None = Field(
        None, description="the criterion to put first, where there are several"
    )
    by: str | None = Field(
        None, description="compare the raters by this column, or this question of the questionnaire"
    )


class StudyCalibrationOptions(CalibrationOptions):
    """How to compare a stored study's judges with its raters."""

    text: str | None = Field(
        None, description="'masked' or 'unmasked', where people rated both forms of the text"
    )


class FileCalibrationOptions(CalibrationOptions):
    """How to read a file of scores, and compare its judges with its raters."""

    scale: tuple[float, float] | None = Field(
        None, description="a file's scale, if its human scores do not span it"
    )
    independent: bool = Field(
        False, description="a file's items share no question or conversation, so need no cluster"
    )
    judges: JudgeNames = []
    column: Columns = {}
    encoding: Encoding = None


class ReportOptions(Options):
    """What a report covers."""

    group: Group = None
    against: str | None = Field(
        None, max_length=200, description="add how each gap has changed since this study"
    )


class GateOptions(Options):
    """What a study's gaps are held to."""

    margin: float = Field(
        gt=0,
        allow_inf_nan=False,
        description="the largest gap that passes: in percentage points, or on the rubric's scale",
    )
    against: str | None = Field(
        None, max_length=200, description="hold each gap's change since this study to the margin"
    )


class ExportOptions(Options):
    """What an export holds, and its format."""

    format: Literal["csv", "jsonl", "parquet"] = Field(
        "csv", description="the format of the files (default csv)"
    )
    group: Group = None
    personal: bool = Field(
        False, description="add who the raters are, their consent and their time worked"
    )


class ReleaseOptions(Options):
    """What a public data set holds, and how it describes itself."""

    group: Group = None
    license: str = Field(
        "unknown", max_length=200, description="the hub's id for it, such as cc-by-4.0"
    )
    creator: str = Field("", max_length=200, description="your lab's name")
    url: str = Field("", max_length=2000, description="where the data set will be published")
