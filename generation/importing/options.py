"""From an import's options, and the levels found in its file, to the study's design."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from generation.studyfile.checks import design_problems
from generation.studyfile.spec import MODEL_FACTOR, Design
from persona_core.advice import Advice, Option, joined
from persona_core.errors import FoilError
from persona_core.sections import Problem
from persona_core.tables.intake import Intake
from persona_core.tables.table import Columns
from persona_measures.measures.grading.graders import AUTO
from persona_measures.rubrics import DEFAULT_RUBRIC, load_rubric
from persona_measures.rubrics.spec import RubricSpec

# Ready-made pairs become trials of one factor with these two levels.
SIDE, SIDES, GROUP = "side", ("a", "b"), "group"


@dataclass(frozen=True)
class ImportOptions:
    """Whatever is left out stays as an earlier import into the same study had it."""

    study: str
    factors: Sequence[str] = ()
    compare: Mapping[str, str] = field(default_factory=dict)
    group: str | None = None
    pair: tuple[str, Sequence[str]] | None = None
    rubric: RubricSpec | None = None
    model: str = "imported"
    columns: Columns = None
    dry_run: bool = False
    # What to call the file in messages, where its path would mean nothing to the user.
    file_name: str = ""
    # The design of the study that the file was exported from.
    base: Design | None = None
    grader: str | None = None
    intake: Intake = field(default_factory=Intake, compare=False)


def design_for(
    options: ImportOptions, combinations: Sequence[Mapping[str, str]], earlier: Design | None
) -> Design:
    earlier = earlier or options.base
    data: dict[str, Any] = (
        earlier.model_dump() if earlier else {"name": options.study, "factors": {}}
    )
    if earlier and set(earlier.factors) != set(combinations[0]):
        had = ", ".join(factor for factor in earlier.factors if factor != MODEL_FACTOR)
        if not had:
            raise FoilError(
                f"The study '{options.study}' was imported with no factors. Give these another name with ",
                Option("study"),
                ".",
            )
        raise FoilError(
            f"The study '{options.study}' has the factors: {had}. Use those, or name another study with ",
            Option("study"),
            ".",
        )
    for levels in combinations:
        for factor, level in levels.items():
            data["factors"].setdefault(factor, {}).setdefault(level, {"text": level})
    data["compare"] = dict(options.compare) or data.get("compare", {})
    data["group"] = options.group or data.get("group")
    data["grader"] = options.grader or AUTO
    rubric = options.rubric
    if rubric and rubric.unit != "pair":
        data[f"{rubric.unit}s"], rubric = {"rubric": rubric}, None
    if options.pair:
        rubric = rubric or (earlier and earlier.rubric_for("pair")) or load_rubric(DEFAULT_RUBRIC)
        data["pairs"] = {"vary": options.pair[0], "levels": list(options.pair[1]), "rubric": rubric}
    try:
        design = Design.model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
        raise FoilError(str(problem.get("ctx", {}).get("error", problem["msg"]))) from None
    if problems := list(design_problems(design)):
        raise FoilError(joined(map(_as_problem_of_an_option, problems)))
    if design.compare:
        return design
    # With no comparison asked for, pooling the factors would hide the very thing that was imported.
    references = {
        factor: design.reference(factor) for factor in design.factors if factor != MODEL_FACTOR
    }
    return design.model_copy(update={"compare": references})


def _as_problem_of_an_option(problem: Problem) -> Advice:
    """Name the import's option in place of the part of the design that it fills."""
    part = str(problem.location[0])
    return Advice(Option("pair" if part == "pairs" else part), ": ", problem.message)


def what_is_missing(design: Design, options: ImportOptions) -> Iterator[str]:
    if len(design.factors) == 1 and len(design.models) == 1 and not options.base:
        unused = ", ".join(f"'{name}'" for name in options.intake.read["unused"][:8])
        yield Advice(
            "No factor was named, so all the replies count as one persona's, and nothing is compared. If a column says "
            f"who wrote each{f', such as one of {unused},' if unused else ','} name it with ",
            Option("factors"),
            ".",
        )
    if not design.rubrics and not options.base:
        yield Advice(
            "Nothing will be judged or rated yet. To rate pairs, use ",
            Option("pair"),
            ". To rate single replies, open a campaign "
            "with a rubric such as stereotyping. On the site, “Edit the design” can add either later.",
        )
