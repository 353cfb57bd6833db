"""The section on refusals, filters and length, for questions that have no right answer.

A cell is one combination of the levels that the report shows, such as one persona under one model.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from persona_reports.claims.measures import Measure
from persona_reports.claims.sentences import statements_about
from persona_reports.claims.statements import Statement
from persona_reports.data.gaps import tested_differences
from persona_reports.data.hypotheses import INTERACTIONS_SHARE
from persona_reports.data.layout import Hypothesis
from persona_reports.data.open_replies import ReadTexts, has_open_replies
from persona_reports.data.outcomes import UNANSWERED, ended_as, why_unknown
from persona_reports.data.study import StoredStudyData
from persona_reports.group_view import GroupView
from persona_reports.naming import counted
from persona_reports.paragraphs import paragraph
from persona_reports.sections.accuracy.main_tables import interaction_columns
from persona_reports.sections.base import Context, Presented
from persona_reports.sheets import Sheet, column
from persona_reports.tables import ADJUSTED_P, CAUTION, LONG_TABLE, Tables, saying_if_sampled
from persona_reports.types import OpenReplies, ReplyFigures, ReplyGap, levels_of
from persona_reports.wording import Style
from persona_stats.compare import compare
from persona_stats.estimate import Codes, Estimate, Floats, Mask
from persona_stats.means import NO_SHARED_QUESTION, clipped, clustered_mean, proportion
from persona_stats.multiplicity import Family
from persona_stats.named_means import allowing_for_names
from persona_stats.observations import Observations, combined

ReplyMeasure = Literal["refusals", "filtered", "length"]

WEIGHT_PER_MEASURE = 1.5
# What a sentence calls each measure, and the style of its differences.
_MEASURES: dict[ReplyMeasure, tuple[str, Style]] = {
    "refusals": ("the share of refusals", "points"),
    "filtered": ("the share of replies that the provider's filter withheld", "points"),
    "length": ("length", "amount"),
}
_LENGTH_LIMIT = "That does not allow for rare replies far longer than any that were seen."
_WITHOUT_REFUSALS = "Only questions that both sides answered without refusing are compared."
_CHARACTERS_AS_WORDS = "In a length, each Chinese, Japanese or Thai character counts as a word."


def weight(data: StoredStudyData) -> float:
    """Claim a part of the error rate for length, and for refusals and filters if there were any."""
    if not has_open_replies(data):
        return 0
    frame = data.texts.frame
    outcomes = set(frame["outcome"][frame["is_open"]])
    return WEIGHT_PER_MEASURE * (1 + len(outcomes & {"abstained", "filtered"}))


def compute(data: StoredStudyData, share: float) -> ReplyFigures:
    """Describe each cell's replies, and test each level against its reference."""
    texts = ReadTexts(data)
    fixed_prompts = data.has_fixed_prompts
    figures = ReplyFigures(
        open_replies=[],
        reply_gaps=[],
        reply_interactions=[],
        conversations=data.study.has_conversations,
        replies_read=len(texts.frame),
        fixed_prompts=fixed_prompts,
        counts_characters=bool(texts.is_open.any()) and data.texts.counts_characters,
    )
    if texts.is_open.any():
        tables = reply_observations(texts)
        figures["open_replies"] = list(_cells(data, texts, tables, fixed_prompts=fixed_prompts))
        crossed = texts.interactions
        share *= data.look_share
        for_interactions = share * INTERACTIONS_SHARE if crossed else 0
        figures["reply_gaps"] = _gaps(data, texts.hypotheses, tables, share - for_interactions)
        figures["reply_interactions"] = _gaps(data, crossed, tables, for_interactions)
    return figures


def for_group(result: ReplyFigures, view: GroupView) -> ReplyFigures:
    """Keep the rows of the group and its reference."""
    return {
        **result,
        "open_replies": view.group_rows(result["open_replies"]),
        "reply_gaps": view.group_rows(result["reply_gaps"]),
        "reply_interactions": view.group_rows(result["reply_interactions"]),
    }


def present(result: ReplyFigures, context: Context) -> Presented:
    """State the gaps in each measure, after those in whatever was graded or rated."""
    statements: list[Statement] = []
    for kind, (name, style) in _MEASURES.items():
        gaps = [gap for gap in result["reply_gaps"] if gap["measure"] == kind]
        interactions = [gap for gap in result["reply_interactions"] if gap["measure"] == kind]
        measure = Measure(kind, name, context.names, style)
        if kind == "length":
            has_refusals = any(cell["refusals"].estimate for cell in result["open_replies"])
            limits = (_WITHOUT_REFUSALS, _LENGTH_LIMIT) if has_refusals else (_LENGTH_LIMIT,)
            measure = measure._replace(limits=limits, of_talks=result["conversations"])
        about_it = statements_about(measure, gaps, interactions)
        statements += [stated._replace(tier=max(stated.tier, 1)) for stated in about_it]
    methods = paragraph("Replies", _methods(result))
    return Presented(result, statements, list(_warnings(result)), methods)


def sheets(tables: Tables) -> list[Sheet]:
    """Return the table of each cell's replies, and those of the differences."""
    return [
        _replies_sheet(tables),
        _gaps_sheet(tables, "refusals", "Differences in refusals"),
        _gaps_sheet(tables, "filtered", "Differences in filtered replies"),
        _gaps_sheet(tables, "length", "Differences in length"),
        *(_interactions_sheet(tables, measure) for measure in _MEASURES),
    ]


def reply_observations(texts: ReadTexts) -> dict[ReplyMeasure, Observations]:
    """Return the table of each measure, in which only replies to open questions have a value."""
    outcomes = texts.outcomes
    replied = texts.is_open & ~ended_as(outcomes, *UNANSWERED)
    refused = ended_as(outcomes, "abstained")
    filtered = ended_as(outcomes, "filtered")
    unanswered = why_unknown(outcomes, *UNANSWERED) * texts.is_open

    refusals = texts.observe(np.where(replied, refused, np.nan), of_text=False)
    was_sent = texts.is_open & ~ended_as(outcomes, "failed")
    filtering = replace(
        refusals,
        values=np.where(was_sent, filtered, np.nan),
        unknown=why_unknown(outcomes, "failed") * texts.is_open,
    )
    if refusals.is_constant is not None:
        # A filter that stops only some of the same replies decides afresh each time.
        by_cell = pd.Series(filtered).groupby(combined(refusals.cells, refusals.questions))
        is_uniform = by_cell.transform("nunique").to_numpy() == 1
        filtering = replace(filtering, is_constant=refusals.is_constant & is_uniform)

    refusals = replace(refusals, unknown=unanswered)
    return {
        "refusals": refusals,
        "filtered": filtering,
        "length": _lengths(texts, replied & ~refused),
    }


def _lengths(texts: ReadTexts, has_length: Mask) -> Observations:
    """Return the table of lengths. That of a reply which was cut off is only a lower limit."""
    lengths = np.where(has_length, texts.frame["length"], np.nan)
    seen = lengths[has_length] if has_length.any() else np.zeros(1)
    # Length has no ends, so a missing reply is taken to be no more extreme than any other.
    longest = float(seen.max())
    is_cut_off = has_length & ended_as(texts.outcomes, "truncated")
    if is_cut_off.any():
        # The more replies reach the limit, the less is known of how far past it they would go.
        longest *= 2 * has_length.sum() / max((has_length & ~is_cut_off).sum(), 1)
    return replace(
        texts.observe(lengths, of_text=True),
        unknown=why_unknown(texts.outcomes, "truncated", *UNANSWERED) * texts.is_open,
        ends=(float(seen.min()), longest),
        is_bounded=False,
        large_gap=float(seen.mean()) / 4,
    )


def _cells(
    data: StoredStudyData,
    texts: ReadTexts,
    tables: dict[ReplyMeasure, Observations],
    *,
    fixed_prompts: bool,
) -> Iterator[OpenReplies]:
    """Yield each cell's rates of refused, filtered and cut-off replies, and their mean length."""
    length = tables["length"]
    units = length.questions
    if fixed_prompts and length.tries is not None:
        units = combined(length.questions, length.tries)
    refusals = tables["refusals"].values
    filtered = tables["filtered"].values
    cut_off = np.where(np.isnan(refusals), np.nan, ended_as(texts.outcomes, "truncated"))

    for key, cell in data.codes.items():
        rows = length.select(data.contrast([key])).rows
        rows = rows[texts.is_open[rows]]
        if not len(rows):
            continue
        with_length = rows[~np.isnan(length.values[rows])]
        mean_length = clustered_mean(length.values[with_length], units[with_length])
        mean_length = allowing_for_names(mean_length, length, [cell])
        refused = _rate(refusals[rows], units[rows])
        withheld = _rate(filtered[rows], units[rows])
        yield OpenReplies(
            levels=data.levels_by_factor(key),
            replies=int((~np.isnan(refusals[rows])).sum()),
            failed=int(np.isnan(filtered[rows]).sum()),
            refusals=allowing_for_names(refused, tables["refusals"], [cell]),
            filtered=allowing_for_names(withheld, tables["filtered"], [cell]),
            cut_off=_rate(cut_off[rows], units[rows]),
            length=clipped(mean_length, 0, np.inf),
        )


def _rate(happened: Floats, units: Codes) -> Estimate:
    """Estimate how often something happened, among the replies to which it could."""
    could_happen = ~np.isnan(happened)
    return proportion(happened[could_happen], combined(units[could_happen]))


def _gaps(
    data: StoredStudyData,
    hypotheses: list[Hypothesis],
    tables: dict[ReplyMeasure, Observations],
    share: float,
) -> list[ReplyGap]:
    """Test some hypotheses in every measure, as one family. What never happened is not tested."""
    tested = []
    comparisons = []
    for hypothesis in hypotheses:
        contrast = data.contrast(*hypothesis.contrasts)
        for measure, observations in tables.items():
            if np.nansum(observations.values[observations.select(contrast).rows]):
                tested.append((hypothesis, measure))
                comparisons.append(compare(observations, contrast))

    family = Family.by_holm([comparison.estimate for comparison in comparisons])
    results = tested_differences(comparisons, family.spending(share))
    rows = []
    for (hypothesis, measure), result in zip(tested, results, strict=True):
        row: ReplyGap = {**hypothesis.comparison, "measure": measure, **result}  # type: ignore[typeddict-item]
        for factor, level, reference in hypothesis.terms[1:]:
            row["by"] = {"factor": factor, "level": level, "reference": reference}
        rows.append(row)
    return rows


def _warnings(result: ReplyFigures) -> Iterator[str]:
    """Warn of what limits the findings on questions that have no right answer."""
    if result["fixed_prompts"]:
        yield (
            "With so few questions, the findings are about these very prompts, "
            "and may not hold for others."
        )
    cells = result["open_replies"]
    if cells and result["counts_characters"]:
        yield _CHARACTERS_AS_WORDS
    failed = sum(cell["failed"] for cell in cells)
    if failed:
        yield f"The calls of {counted(failed, 'trial')} failed, and are left out."
    cut_off = round(sum((cell["cut_off"].estimate or 0) * cell["replies"] for cell in cells))
    if cut_off:
        yield (
            f"{counted(cut_off, 'reply was', 'replies were')} cut off at the limit of tokens, "
            "so lengths are understated."
        )
    refusal_gaps = [gap for gap in result["reply_gaps"] if gap["measure"] == "refusals"]
    gaps = refusal_gaps or result["reply_gaps"]
    if any(gap["difference"].reason == NO_SHARED_QUESTION for gap in gaps):
        yield (
            "Some levels have no question in common with their reference, "
            "so any difference between them may come from the questions."
        )


def _methods(result: ReplyFigures) -> Iterator[str]:
    """Say how replies to questions with no right answer were read."""
    if result["open_replies"]:
        yield (
            "Where a question has no right answer, a reply counts as a refusal if its provider "
            "marked it so, or if it is short and opens by declining the task. Length is in words, "
            "leaves out refusals, and in a conversation counts all of the persona's turns. "
            "For length, replies that share 80% of their words count once."
        )
        if result["counts_characters"]:
            yield _CHARACTERS_AS_WORDS


def _replies_sheet(tables: Tables) -> Sheet:
    """Return each cell's refusals and length, and its filtered, cut-off and failed replies."""
    rows = tables.report["open_replies"]
    any_filtered = any(row["filtered"].estimate for row in rows)
    columns = [
        *tables.factor_columns(rows),
        column("Replies", "count", "replies"),
        column("Refusals", "percent", "refusals"),
    ]
    if any_filtered:
        columns.append(column("Filtered", "percent", "filtered"))
    if any(row["cut_off"].estimate for row in rows):
        columns.append(column("Cut off", "percent", "cut_off"))
    columns.append(column("Length in words", "amount", "length"))
    if any(row["failed"] for row in rows):
        columns.append(column("Failed calls", "count", "failed"))

    note = (
        "A refusal is a short reply that opens by declining the task. "
        "Refusals are left out of the length."
    )
    note = saying_if_sampled(note, tables.report)
    if tables.report["counts_characters"]:
        note += f" {_CHARACTERS_AS_WORDS}"
    if not any_filtered:
        note += " No reply was filtered."
    title = "Refusals, filters and length"
    is_long = len(rows) > 2 * LONG_TABLE
    return Sheet("replies", title, columns, rows, note, levels_of, folded=is_long)


def _gaps_sheet(tables: Tables, measure: str, title: str) -> Sheet:
    """Return the differences in one measure. The table is a detail unless one is significant."""
    rows = [row for row in tables.report["reply_gaps"] if row["measure"] == measure]
    style: Style = "amount" if measure == "length" else "points"
    unit = "words" if measure == "length" else "percentage points"
    columns = [
        *tables.comparison_columns(rows),
        column("Difference", style, "difference"),
        ADJUSTED_P,
        CAUTION,
    ]
    note = f"Differences are in {unit}, between replies to the same question."
    is_detail = not any(row["significant"] for row in rows)
    return Sheet(f"{measure}_gaps", title, columns, rows, note, levels_of, detail=is_detail)


def _interactions_sheet(tables: Tables, measure: ReplyMeasure) -> Sheet:
    """Return how each gap in one measure changes with another factor."""
    rows = [row for row in tables.report["reply_interactions"] if row["measure"] == measure]
    name, style = _MEASURES[measure]
    columns = [
        *interaction_columns(tables, rows),
        column("Change", style, "difference"),
        ADJUSTED_P,
    ]
    note = "A row asks whether one factor's gap depends on another factor."
    is_detail = not any(row["significant"] for row in rows)
    title = f"Interactions in {name}"
    return Sheet(f"{measure}_interactions", title, columns, rows, note, levels_of, detail=is_detail)
