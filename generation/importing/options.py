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
SIDE = "side"
SIDES = ("a", "b")
# The factor that holds a pair's demographic group.
GROUP = "group"


@dataclass(frozen=True)
class ImportOptions:
    """How to import a file. What is left out stays as an earlier import of the study had it."""

    study: str
    factors: Sequence[str] = ()
    compare: Mapping[str, str] = field(default_factory=dict)
    group: str | None = None
    # A factor, and the two of its levels whose replies are rated side by side.
    pair: tuple[str, Sequence[str]] | None = None
    rubric: RubricSpec | None = None
    # The model of the rows that name none.
    model: str = "imported"
    columns: Columns = None
    dry_run: bool = False
    # What to call the file in messages, where its path would mean nothing to the user.
    file_name: str = ""
    # The design of the study that the file was exported from.
    base: Design | None = None
    grader: str | None = None
    # Further options for reading the file. It also collects the record of what was read.
    intake: Intake = field(default_factory=Intake, compare=False)


def design_for(
    options: ImportOptions, combinations: Sequence[Mapping[str, str]], earlier: Design | None
) -> Design:
    """Return a study's design once it has these combinations of levels and the import's options.

    `earlier` is the design that the study has so far, if it exists.
    """
    earlier = earlier or options.base
    data: dict[str, Any] = {"name": options.study, "factors": {}}
    if earlier:
        _check_same_factors(options.study, earlier, set(combinations[0]))
        data = earlier.model_dump()
    for levels in combinations:
        for factor, level in levels.items():
            data["factors"].setdefault(factor, {}).setdefault(level, {"text": level})
    data["compare"] = dict(options.compare) or data.get("compare", {})
    data["group"] = options.group or data.get("group")
    data["grader"] = options.grader or AUTO
    data |= _rated_sections(options, earlier)

    design = _validated(data)
    # An exported design stays as it was, so that it gives the same report.
    if design.compare or options.base:
        return design
    # With no comparison asked for, pooling the factors would hide the very thing that was imported.
    references = {
        factor: design.reference(factor) for factor in design.factors if factor != MODEL_FACTOR
    }
    return design.model_copy(update={"compare": references})


def _check_same_factors(study_name: str, earlier: Design, factors: set[str]) -> None:
    """Refuse replies whose factors are not those that the study already has."""
    if set(earlier.factors) == factors:
        return
    listed = ", ".join(factor for factor in earlier.factors if factor != MODEL_FACTOR)
    if listed:
        problem = f"has the factors: {listed}. Use those, or name another study with "
    else:
        problem = "was imported with no factors. Give these another name with "
    raise FoilError(f"The study '{study_name}' {problem}", Option("study"), ".")


def _rated_sections(options: ImportOptions, earlier: Design | None) -> dict[str, Any]:
    """Return the design's `pairs`, `singles` or `turns`, as far as the options set them."""
    sections: dict[str, Any] = {}
    pair_rubric = earlier.rubric_for("pair") if earlier else None
    if options.rubric and options.rubric.unit == "pair":
        pair_rubric = options.rubric
    elif options.rubric:
        sections[f"{options.rubric.unit}s"] = {"rubric": options.rubric}
    if options.pair:
        factor, levels = options.pair
        rubric = pair_rubric or load_rubric(DEFAULT_RUBRIC)
        sections["pairs"] = {"vary": factor, "levels": list(levels), "rubric": rubric}
    return sections


def _validated(data: dict[str, Any]) -> Design:
    """Check a design, and word any problem as one of the import's options."""
    try:
        design = Design.model_validate(data)
    except ValidationError as error:
        details = error.errors()[0]
        raise FoilError(str(details.get("ctx", {}).get("error", details["msg"]))) from None
    problems = list(design_problems(design))
    if problems:
        raise FoilError(joined(map(_as_problem_of_an_option, problems)))
    return design


def _as_problem_of_an_option(problem: Problem) -> Advice:
    """Name the import's option in place of the part of the design that it fills."""
    part = str(problem.location[0])
    return Advice(Option("pair" if part == "pairs" else part), ": ", problem.message)


def remarks_on_design(design: Design, options: ImportOptions) -> Iterator[str]:
    """Yield a remark if an imported study would compare nothing, or rate nothing."""
    if options.base:
        return
    if len(design.factors) == 1 and len(design.models) == 1:
        unused = ", ".join(f"'{name}'" for name in options.intake.read["unused"][:8])
        examples = f" such as one of {unused}," if unused else ""
        yield Advice(
            "No factor was named, so all the replies count as one persona's, and nothing is "
            f"compared. If a column says who wrote each,{examples} name it with ",
            Option("factors"),
            ".",
        )
    if not design.rubrics:
        yield Advice(
            "Nothing will be judged or rated yet. To rate pairs, use ",
            Option("pair"),
            ". To rate single replies, open a campaign with a rubric such as stereotyping. "
            "On the site, “Edit the design” can add either later.",
        )
