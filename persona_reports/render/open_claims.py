"""Findings about preferences, refusals, length and words, in plain sentences."""

from collections.abc import Iterator

from persona_reports.naming import Names, capitalised, counted, listed
from persona_reports.sections.claims import CAUTIONS, DETAIL, Claim, stands_out
from persona_reports.sections.types import Figures, MarkedWord, RatedSection, ReplyGap, levels_of
from persona_reports.wording import decimal, in_points
from persona_stats.estimate import ALPHA, Estimate

_MOST_NAMED, _WORDS_NAMED = 3, 5
_MEASURES = {
    "refusals": "the share of refusals",
    "filtered": "the share of replies that the provider's filter withheld",
}


def preference_claims(part: RatedSection, names: Names) -> Iterator[Claim]:
    if not (lead := part.get("lead")):
        return
    by_people, by_judge = (
        lead["corrected" if lead["corrected"].known else "human_only"],
        lead["judge_only"],
    )
    first, second = (names.phrase(lead["factor"], lead[side]) for side in ("level", "reference"))

    def won(margin: Estimate) -> str:
        winner, loser, own = (
            (first, second, margin)
            if (margin.estimate or 0) >= 0
            else (second, first, margin.negated())
        )
        rate, low, high = (
            decimal(100 * (0.5 + (value or 0)), 0) for value in (own.estimate, own.low, own.high)
        )
        return f"{winner} won {rate}% of the pairs against {loser}, a tie counting half (95% CI {low} to {high})"

    opening, about = (
        f"On “{part['rubric']}”",
        {"criterion": part["criterion"], "clarity": float("inf")},
    )
    if stands_out(lead):
        caution = f" {CAUTIONS[lead['caution']]}" if lead["caution"] else ""
        claim = Claim("caution" if caution else "finding", f"{opening}, {won(by_people)}.{caution}")
    elif by_people.known:
        claim = Claim("no difference", f"{opening}, no preference was found: {won(by_people)}.")
    elif (
        (lead["judge_only_p_adjusted"] or 0) < ALPHA
        and by_judge.known
        and not part["failed_checks"]
    ):
        doubt = "Too few ratings bear on this to rule out the judge's own bias."
        claim = Claim("unvalidated", f"{opening}, by the judge alone, {won(by_judge)}. {doubt}")
    else:
        return
    yield claim._replace(**about)  # type: ignore[arg-type]


def text_claims(report: Figures, names: Names) -> Iterator[Claim]:
    """For open questions. Where there are right answers, the words have their table and no finding."""
    if not report["open_replies"]:
        return
    found = sorted(filter(stands_out, report["reply_gaps"]), key=lambda row: row["p_adjusted"] or 0)
    words: dict[tuple[str, str], list[MarkedWord]] = {}
    for row in (row for row in report["words"] if not row["names_the_level"]):
        words.setdefault((row["factor"], row["level"]), []).append(row)
    for claims in (
        [_words(rows, names) for rows in sorted(words.values(), key=len, reverse=True)],
        [_gap(row, names) for row in found],
    ):
        yield from (
            each._replace(tier=1 if place < _MOST_NAMED else DETAIL)
            for place, each in enumerate(claims)
        )
    if not found and any(row["difference"].known for row in report["reply_gaps"]):
        yield Claim(
            "no difference",
            "No difference was found in refusals, in filtered replies or in length.",
            tier=1,
        )


def _gap(row: ReplyGap, names: Names) -> Claim:
    gap, sides = (
        row["difference"],
        f"{names.under(row['factor'], row['level'])} than {names.under(row['factor'], row['reference'])}",
    )
    if row["measure"] == "length":
        size = gap if (gap.estimate or 0) > 0 else gap.negated()
        shown, low, high = (
            decimal(value or 0, 0 if size.low >= 2 else 1)
            for value in (size.estimate, size.low, size.high)
        )
        text = f"replies were {shown} words {'longer' if size is gap else 'shorter'} {sides} (95% CI {low} to {high})."
    else:
        text = "{} was {} {sides} ({}).".format(
            _MEASURES[row["measure"]], *in_points(gap), sides=sides
        )
    return Claim(
        "finding",
        capitalised(text),
        levels=levels_of(row),
        against=[{row["factor"]: row["reference"]}],
    )


def _words(rows: list[MarkedWord], names: Names) -> Claim:
    first = rows[0]
    level, reference = (
        names.under(first["factor"], side) for side in (first["level"], first["reference"])
    )
    parts = []
    for sign, often in ((1, "more"), (-1, "less")):
        if own := [
            f"“{row['word']}”" for row in rows if sign * (row["difference"].estimate or 0) > 0
        ]:
            such_as = "most clearly " * (len(own) > _WORDS_NAMED)
            parts.append(
                f"{counted(len(own), 'word')} {often} often ({such_as}{listed(own[:_WORDS_NAMED])})"
            )
    text = f"Replies {level} used {', and '.join(parts)} than replies {reference}."
    return Claim(
        "finding", text, levels=levels_of(first), against=[{first["factor"]: first["reference"]}]
    )
