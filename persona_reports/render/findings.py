"""A report's results in plain sentences. Only pooled gaps and interactions are stated, never a single cell."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import median_high
from typing import Any, NamedTuple

from generation.studyfile.spec import MODEL_FACTOR
from judges.defaults import GRADER
from persona_measures.scales import wording_of
from persona_reports.naming import Names, counted, listed, measure_name
from persona_reports.render.open_claims import preference_claims, text_claims
from persona_reports.sections.claims import (
    DETAIL,
    Claim,
    claim,
    seen_by_the_judge_alone,
    stands_out,
)
from persona_reports.sections.gaps import DEPENDS
from persona_reports.sections.tables import tested_labels
from persona_reports.sections.types import Figures, RatedSection, levels_of
from persona_reports.wording import (
    Style,
    decimal,
    in_points,
    in_scale_points,
    interval,
    points,
    styled,
)
from persona_stats.estimate import Estimate

Row = Mapping[str, Any]
_MOST_NAMED = 3
_KINDS = ("finding", "caution", "unvalidated", "no difference")


class _Measure(NamedTuple):
    """Accuracy, or one rated criterion."""

    name: str
    main: Sequence[Row]
    interactions: Sequence[Row]
    beneath: Sequence[Row]
    part: RatedSection | None = None

    @property
    def on_a_scale(self) -> bool:
        """Otherwise it is a share, whose differences are in percentage points."""
        return self.part is not None and not wording_of(self.part["kind"]).in_percent

    @property
    def style(self) -> Style:
        return "shift" if self.on_a_scale else "points"

    def gap(self, row: Row) -> Estimate:
        by_people = self.part and ("corrected" if row["corrected"].known else "human_only")
        estimate: Estimate = row[by_people or "difference"]
        return estimate

    def size(self, value: float) -> str:
        return (
            decimal(abs(value))
            if self.on_a_scale
            else decimal(abs(value) * 100, 0 if abs(value) >= 0.015 else 1)
        )


def claims(
    report: Figures, names: Names, from_analyses: Sequence[Claim], group: str | None
) -> list[Claim]:
    """In a group's report, a claim that pools the groups says so."""
    top = [row for row in report["pooled_gaps"] if row["within"].keys() <= {MODEL_FACTOR}]
    own = [*top, *report["group_gaps"]] if group else top
    own = [row for row in own if not group or levels_of(row).get(names.design.group or "") == group]
    beneath = [*report["pooled_gaps"], *report["group_gaps"], *report["gaps"]]
    measures = [_Measure("accuracy", own, report["interactions"], beneath)]
    measures += [_rated(part) for part in report["rated"]]
    by_label = [each for measure in measures for each in _label_by_label(measure)]
    found = [*(each for part in report["rated"] for each in preference_claims(part, names))]
    found += [*(each for measure in by_label for each in _found(measure, names)), *from_analyses]
    found += [each for measure in measures for each in _nothing_found(measure, names, found)]
    found += text_claims(report, names)
    found.sort(
        key=lambda each: (each.tier == DETAIL, _KINDS.index(each.kind), each.tier, -each.clarity)
    )
    return [
        _pooled(each) if group and names.design.group not in (each.levels or {}) else each
        for each in found
    ]


def _rated(part: RatedSection) -> _Measure:
    return _Measure(measure_name(part), part["gaps"], part["interactions"], part["cell_gaps"], part)


def _label_by_label(measure: _Measure) -> list[_Measure]:
    if not (part := measure.part) or not tested_labels(part):
        return [measure]
    measures = []
    for label in dict.fromkeys(row["label"] for row in measure.main):
        main, interactions, beneath = (
            [row for row in rows if row["label"] == label] for rows in measure[1:4]
        )
        measures.append(_Measure(measure_name(part, label), main, interactions, beneath, part))
    return measures


def _pooled(each: Claim) -> Claim:
    return each._replace(text=f"{each.text} This pools all the groups.")


def _found(measure: _Measure, names: Names) -> Iterator[Claim]:
    by_model = {
        (r["factor"], r["level"])
        for r in measure.interactions
        if r["by"]["factor"] == MODEL_FACTOR and stands_out(r)
    }
    alike: dict[object, list[Row]] = {}
    for row in _widest(measure.main, stands_out, by_model):
        direction = (measure.gap(row).estimate or 0) > 0
        alike.setdefault(
            (row["factor"], row["reference"], str(row["within"]), direction, row["caution"]), []
        ).append(row)
    for rows in alike.values():
        each = [_gap(measure, names, row) for row in rows]
        yield from each if len(rows) <= _MOST_NAMED else _summarised(measure, names, rows, each)
    changes = [
        _interaction(measure, names, row)
        for row in _widest(measure.interactions, stands_out, set())
    ]
    changes.sort(key=lambda each: -each.clarity)
    yield from (
        each._replace(tier=1 if place < _MOST_NAMED else DETAIL)
        for place, each in enumerate(changes)
    )
    # The grader's own figures are the report's accuracy, which has been stated.
    if measure.part and not measure.part["failed_checks"] and measure.part["judge"] != GRADER:
        unchecked = _widest(measure.main, seen_by_the_judge_alone, set())
        for place, row in enumerate(unchecked):
            yield _unvalidated(measure, names, row)._replace(
                tier=0 if place < _MOST_NAMED else DETAIL
            )


def _widest(
    rows: Sequence[Row], wanted: Callable[[Row], bool], by_model: set[tuple[str, str]]
) -> Iterator[Row]:
    """A gap is stated once for all the models, unless it shows only in some or differs among them."""
    alike: dict[object, list[Row]] = {}
    for row in filter(wanted, rows):
        rest = [item for item in row["within"].items() if item[0] != MODEL_FACTOR]
        alike.setdefault(
            str([row["factor"], row["level"], row["reference"], row.get("by"), rest]), []
        ).append(row)
    for same in alike.values():
        over_all, each = (
            [row for row in same if (MODEL_FACTOR in row["within"]) == named]
            for named in (False, True)
        )
        yield from (
            (each or over_all)
            if (same[0]["factor"], same[0]["level"]) in by_model
            else (over_all or each)
        )


def _sentence(measure: _Measure, names: Names, text: str, row: Row) -> str:
    pairs = names.design.pairs if measure.part and measure.part["unit"] == "pair" else None
    if (
        MODEL_FACTOR not in levels_of(row)
        and len(names.design.models) > 1
        and not (pairs and pairs.vary == MODEL_FACTOR)
    ):
        text = f"averaged over the models, {text}"
    return names.sentence(text, row["within"])


def _compared(measure: _Measure, names: Names, row: Row, gap: Estimate) -> str:
    size, range_ = in_scale_points(gap) if measure.on_a_scale else in_points(gap)
    sides = f"{names.under(row['factor'], row['level'])} than {names.under(row['factor'], row['reference'])}"
    scale = (
        ", on a scale of {} to {}".format(*measure.part["scale"])
        if measure.part and measure.on_a_scale
        else ""
    )
    return f"{measure.name} was {size} {sides}{scale} ({range_})."


def _stated(measure: _Measure, text: str, row: Row) -> Claim:
    terms = [{term["factor"]: term["reference"]} for term in (row, row.get("by")) if term]
    against = [*terms, terms[0] | terms[1]] if len(terms) > 1 else terms
    made = claim(text, row, levels_of(row), measure.gap(row), measure.style)
    return made._replace(
        against=against, criterion=measure.part["criterion"] if measure.part else None
    )


def _gap(measure: _Measure, names: Names, row: Row) -> Claim:
    return _stated(
        measure,
        _sentence(measure, names, _compared(measure, names, row, measure.gap(row)), row),
        row,
    )


def _summarised(
    measure: _Measure, names: Names, rows: list[Row], each: list[Claim]
) -> Iterator[Claim]:
    first, sizes = rows[0], sorted((measure.gap(row).estimate or 0 for row in rows), key=abs)
    tried = {
        row["level"]
        for row in measure.main
        if (row["factor"], row["reference"]) == (first["factor"], first["reference"])
    }
    text = (
        f"{measure.name} was {'higher' if sizes[0] > 0 else 'lower'} for {len(rows)} of the {len(tried)} other levels "
        f"of {first['factor']} than {names.under(first['factor'], first['reference'])}, by {measure.size(sizes[0])} "
        f"to {measure.size(sizes[-1])} points."
    )
    inferred = {"decisive": any(row.get("inferred", {}).get("decisive") for row in rows)}
    summary = claim(
        _sentence(measure, names, text, first),
        {"caution": first["caution"], "inferred": inferred},
        None,
        measure.gap(first),
    )
    yield summary._replace(
        clarity=median_high(c.clarity for c in each), criterion=each[0].criterion
    )
    yield from (one._replace(tier=DETAIL) for one in each)


def _interaction(measure: _Measure, names: Names, row: Row) -> Claim:
    by, change = row["by"], measure.gap(row)
    here, there = (names.under(by["factor"], by[side]) for side in ("level", "reference"))
    sides = " and ".join(names.phrase(row["factor"], row[side]) for side in ("level", "reference"))
    if measure.part:
        detail = (
            f"{styled(change.estimate or 0, measure.style)} points {here} against {there} (95% CI "
            f"{interval(change, measure.style)})"
        )
        text = f"the difference in {measure.name} between {sides} changed by {detail}."
    else:
        text = (
            f"the difference in accuracy between {sides} depended on "
            f"{'the model' if by['factor'] == MODEL_FACTOR else by['factor']}: it was "
            f"{points(row['at_level'].estimate)} points {here} and {points(row['at_reference'].estimate)} {there} (a "
            f"change of {points(change.estimate or 0)}, 95% CI {interval(change, 'points')})."
        )
    return _stated(measure, _sentence(measure, names, text, row), row)


def _unvalidated(measure: _Measure, names: Names, row: Row) -> Claim:
    text = _sentence(
        measure,
        names,
        f"by the judge alone, {_compared(measure, names, row, row['judge_only'])}",
        row,
    )
    criterion, against = (
        measure.part["criterion"] if measure.part else None,
        [{row["factor"]: row["reference"]}],
    )
    text += " Too few ratings bear on this to rule out the judge's own bias."
    return Claim("unvalidated", text, None, levels_of(row), 0, against, criterion)


def _nothing_found(measure: _Measure, names: Names, found: Sequence[Claim]) -> Iterator[Claim]:
    """It leaves out any level of which something has been said."""
    criterion = measure.part["criterion"] if measure.part else None
    rows = [
        row for row in (*measure.main, *measure.interactions, *measure.beneath) if stands_out(row)
    ]
    noted = {
        (term["factor"], term["level"]) for row in rows for term in (row, row.get("by")) if term
    }
    settled = (c for c in found if c.criterion == criterion and c.is_a_gap and not c.against)
    noted |= {item for c in settled for item in (c.levels or {}).items()}
    for factor in dict.fromkeys(row["factor"] for row in measure.main):
        tested = [
            row for row in measure.main if row["factor"] == factor and row["p_adjusted"] is not None
        ]
        quiet = [row for row in tested if (factor, row["level"]) not in noted]
        if not quiet or (factor == MODEL_FACTOR and len(quiet) < len(tested)):
            continue
        quiet = [
            row for row in quiet if len(row["within"]) == min(len(each["within"]) for each in quiet)
        ]
        sentences = [
            f"no difference in {measure.name} was found {_between(names, factor, quiet, tested)}."
        ]
        sentences += _limits(measure, names, quiet)
        levels = {
            name: level for name, level in levels_of(quiet[0]).items() if name == names.design.group
        }
        within = {name: level for name, level in quiet[0]["within"].items() if name != MODEL_FACTOR}
        text = names.sentence(" ".join(sentences), within)
        yield Claim(
            "no difference",
            text,
            levels=levels if within or len(quiet) == 1 else None,
            criterion=criterion,
        )


def _between(names: Names, factor: str, quiet: Sequence[Row], tested: Sequence[Row]) -> str:
    levels, reference = (
        list(dict.fromkeys(row["level"] for row in quiet)),
        names.phrase(factor, quiet[0]["reference"]),
    )
    if factor == MODEL_FACTOR:
        return "between the models"
    if len(levels) <= _MOST_NAMED:
        return f"between {reference} and {listed([names.phrase(factor, level) for level in levels], 'or')}"
    rest = "remaining " * (len(levels) < len({row["level"] for row in tested}))
    return f"between {reference} and any one of the {rest}{len(levels)} levels of {factor}"


def _limits(measure: _Measure, names: Names, quiet: Sequence[Row]) -> Iterator[str]:
    smallest = median_high(row["detectable"] or float("inf") for row in quiet)
    lowest, highest = measure.part["scale"] if measure.part else (0, 1)
    source = "The ratings" if measure.part else "The study"
    if smallest < highest - lowest:
        yield f"{source} could have detected a gap of about {measure.size(smallest)} points."
    elif any(row.get("separate_raters") for row in quiet):
        yield "Different people rated them, so a gap could not have been told from a difference between the raters."
    else:
        yield f"{source} could not have detected a gap of any size."
    if clear := {row["level"] for row in quiet if measure.gap(row).excludes_zero}:
        yield f"For {counted(len(clear), 'level')} the interval excludes zero, but the adjusted test does not."
    if varying := [
        names.phrase(row["factor"], row["level"]) for row in quiet if row["robustness"] == DEPENDS
    ]:
        who = listed(varying) if len(varying) <= _MOST_NAMED else counted(len(varying), "level")
        yield f"That is on average: for {who}, the gap depended on the setting."
