"""The section on how each group's gap in the main measure has changed since an earlier study."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from generation.studyfile.spec import MODEL_FACTOR
from persona_reports.claims.comparisons import side_phrases
from persona_reports.claims.denials import bound_sentences, largest_bound
from persona_reports.claims.statements import (
    MAX_NAMED,
    Statement,
    kind_of,
    stands_out,
    stated_gap,
    statement_about,
    with_first_few_in_tier,
)
from persona_reports.data.study import StoredStudyData
from persona_reports.group_view import GroupView
from persona_reports.naming import Names, capitalised, listed
from persona_reports.paragraphs import paragraph
from persona_reports.sections.base import Context, Presented
from persona_reports.sections.main_gaps.gaps import changes_since
from persona_reports.sections.main_gaps.measure import MeasuredGroups
from persona_reports.sections.main_gaps.wording import (
    model_columns,
    pooling_sentences,
    style_of,
    subject_of,
    unit_of,
)
from persona_reports.sheets import Column, Sheet, column
from persona_reports.tables import ADJUSTED_P, CAUTION, LARGEST_GAP, Tables
from persona_reports.types import ChangedGap, Changes
from persona_reports.wording import interval, styled
from persona_stats.conclude import conclude_by_holm

WEIGHT = 3
# Whoever asks for the changes wants to read them before the other findings of their kind.
_TIER = -1


def weight(data: StoredStudyData) -> float:
    """Claim a main measure's part of the error rate, if there is a study to compare with."""
    return WEIGHT if data.earlier else 0


def compute(data: StoredStudyData, share: float) -> Changes | None:
    """Test the change in every gap, as one family."""
    if data.earlier is None:
        return None
    now = MeasuredGroups(data)
    before = MeasuredGroups(data.earlier)
    changes = list(changes_since(now, before))
    comparisons = [change.gap.comparison for change in changes]
    conclusions = conclude_by_holm(comparisons, share * min(now.look_share, before.look_share))
    rows: list[ChangedGap] = [
        {**change.gap.levels, **conclusion, "now": change.now, "before": change.before}
        for change, conclusion in zip(changes, conclusions, strict=True)
    ]
    return Changes(against=before.name, measure=now.measure, gaps=rows)


def for_group(result: Changes | None, view: GroupView) -> Changes | None:
    """Keep the rows of the group."""
    if result is None:
        return None
    return {**result, "gaps": view.group_rows(result["gaps"])}


def present(result: Changes | None, context: Context) -> Presented:
    """State each gap that changed, and how far the others could have."""
    if result is None:
        return Presented({"changes": None})
    found = [_change(result, row, context.names) for row in result["gaps"] if stands_out(row)]
    found.sort(key=lambda statement: -statement.clarity)
    statements = [*with_first_few_in_tier(_TIER, found), *_denials(result, context.names)]
    criterion = result["measure"]["criterion"]
    marked = [stated._replace(measure="change", criterion=criterion) for stated in statements]
    return Presented({"changes": result}, marked, methods=paragraph("Changes", _methods(result)))


def sheets(tables: Tables) -> list[Sheet]:
    """Return the table of each gap in both studies, and its change."""
    changes = tables.report["changes"]
    if changes is None:
        return []
    rows = changes["gaps"]
    measure = changes["measure"]
    style = style_of(measure)
    columns = [
        tables.side_column("Level", "level"),
        tables.side_column("Against", "reference"),
        *model_columns(rows),
        column("Gap before", style, "before"),
        column("Gap now", style, "now"),
        Column("Change", style, lambda row: row["difference"]),
        replace(LARGEST_GAP, title="Largest change allowed", kind=style),
        ADJUSTED_P,
        CAUTION,
    ]
    note = (
        f"Gaps are in {measure['name']}, in {unit_of(measure)}, on the questions that both studies "
        "have. A change is the gap now, less the gap before."
    )
    return [Sheet("changes", f"Changes since “{changes['against']}”", columns, rows, note)]


def _change(result: Changes, row: ChangedGap, names: Names) -> Statement:
    """State one gap that changed, or would have but for a caution."""
    style = style_of(result["measure"])
    level, reference = side_phrases(names, row)
    change = row["difference"]
    before = styled(row["before"].estimate or 0, style)
    now = styled(row["now"].estimate or 0, style)
    text = (
        f"{_opening(result, row)}, the gap in {subject_of(result['measure'], row['label'])} "
        f"between {level} and {reference} went from {before} to {now} points "
        f"(a change of {styled(change.estimate or 0, style)}, 95% CI {interval(change, style)})."
    )
    text = " ".join([text, *pooling_sentences([row], names)])
    statement = statement_about(text, row, {**row["within"], row["factor"]: row["level"]}, style)
    return statement._replace(against=[{row["factor"]: row["reference"]}])


def _denials(result: Changes, names: Names) -> Iterator[Statement]:
    """State the gaps in which no change was found, together where their claims are alike."""
    alike: dict[str, list[ChangedGap]] = {}
    for row in result["gaps"]:
        if not stands_out(row):
            claim = [kind_of(row), row["claim"]["scope"], row["difference"].reason]
            alike.setdefault(str([_opening(result, row), row["label"], claim]), []).append(row)
    for rows in alike.values():
        yield _denial(result, rows, names)


def _denial(result: Changes, rows: Sequence[ChangedGap], names: Names) -> Statement:
    first = rows[0]
    kind = kind_of(first)
    factor = first["factor"]
    levels = f"any of {len(rows)} levels of {factor}"
    if len(rows) <= MAX_NAMED:
        levels = listed([names.phrase(factor, row["level"]) for row in rows], "or")
    subject = subject_of(result["measure"], first["label"])
    gap = f"the gap in {subject} between {names.phrase(factor, first['reference'])} and {levels}"

    opening = _opening(result, first)
    if kind == "not measured":
        reason = first["difference"].reason
        sentences = [f"{opening}, the change in {gap} was not measured ({reason})."]
    else:
        claim = f"it is undecided whether {gap} changed"
        if kind == "no difference":
            claim = f"no change was found in {gap}"
        sentences = [
            f"{opening}, {claim}.",
            *pooling_sentences(rows, names),
            *bound_sentences(rows, style_of(result["measure"]), "change"),
        ]
    return Statement(
        kind,
        " ".join(sentences),
        gaps=[stated_gap(row) for row in rows],
        bound=largest_bound(rows),
        levels={factor: first["level"]} if len(rows) == 1 else None,
        tier=_TIER,
    )


def _opening(result: Changes, row: ChangedGap) -> str:
    """Say since when, and name the models if the rows are about several."""
    opening = f"since “{result['against']}”"
    models = {(gap["within"][MODEL_FACTOR], gap["earlier_model"]) for gap in result["gaps"]}
    if len(models) > 1:
        opening += f", from {row['earlier_model']} to {row['within'][MODEL_FACTOR]}"
    return capitalised(opening)


def _methods(result: Changes) -> Iterator[str]:
    yield (
        f"Each group's gap in {result['measure']['name']} was compared with the same gap in the "
        f"study “{result['against']}”, paired by the questions that both studies have. The changes "
        "were tested as one family by Holm's method (Holm, 1979)."
    )
    if result["measure"]["kind"] == "rating":
        yield "In each study, a judge's scores were corrected by that study's ratings alone."
