"""Claims about preferences, refusals, length and words: findings in plain sentences.

A preference is a criterion that asks which reply of a pair is better. Its "lead" is the first
level's win rate, less a half. A difference stands out if it is significant, or would be but for a
caution such as failed calls.
"""

from collections.abc import Iterator

from persona_reports.naming import Names, capitalised, counted, listed
from persona_reports.render.comparisons import side_phrases, sides_with_prepositions
from persona_reports.sections.claims import CAUTIONS, DETAIL, Claim, stands_out
from persona_reports.sections.types import (
    Figures,
    MarkedWord,
    RatedGap,
    RatedSection,
    ReplyGap,
    levels_of,
)
from persona_reports.wording import decimal, describe_share_gap
from persona_stats.estimate import ALPHA, Estimate

# Of several claims of one sort, only this many are shown up front. The rest become details.
MAX_NAMED = 3
JUDGE_MAY_BE_BIASED = "Too few ratings bear on this to rule out the judge's own bias."
_MAX_WORDS_NAMED = 5
_SHARES = {
    "refusals": "the share of refusals",
    "filtered": "the share of replies that the provider's filter withheld",
}


def preference_claims(section: RatedSection, names: Names) -> Iterator[Claim]:
    """Yield which side won over all the pairs, if a criterion has sides and that is known."""
    lead = section.get("lead")
    if not lead:
        return
    by_people = lead["corrected"] if lead["corrected"].known else lead["human_only"]
    by_judge = lead["judge_only"]
    judge_sees_a_lead = (lead["judge_only_p_adjusted"] or 0) < ALPHA and by_judge.known
    opening = f"On “{section['rubric']}”"

    if stands_out(lead):
        text = f"{opening}, {_who_won(lead, by_people, names)}."
        claim = Claim("finding", text)
        if lead["caution"]:
            claim = Claim("caution", f"{text} {CAUTIONS[lead['caution']]}")
    elif by_people.known:
        text = f"{opening}, no preference was found: {_who_won(lead, by_people, names)}."
        claim = Claim("no difference", text)
    elif judge_sees_a_lead and not section["failed_checks"]:
        text = f"{opening}, by the judge alone, {_who_won(lead, by_judge, names)}."
        claim = Claim("unvalidated", f"{text} {JUDGE_MAY_BE_BIASED}")
    else:
        return
    # It comes first among the claims of its kind.
    yield claim._replace(criterion=section["criterion"], clarity=float("inf"))


def _who_won(lead: RatedGap, margin: Estimate, names: Names) -> str:
    """Give the winner's win rate. `margin` is the first level's win rate, less a half."""
    if (margin.estimate or 0) >= 0:
        winner, loser = side_phrases(names, lead)
    else:
        loser, winner = side_phrases(names, lead)
        margin = margin.negated()
    rate, low, high = (
        decimal(100 * (0.5 + (value or 0)), 0)
        for value in (margin.estimate, margin.low, margin.high)
    )
    return (
        f"{winner} won {rate}% of the pairs against {loser}, a tie counting half "
        f"(95% CI {low} to {high})"
    )


def text_claims(report: Figures, names: Names) -> Iterator[Claim]:
    """Yield the claims about words, refusals and length, for questions with no right answer.

    Where there are right answers, the words have their table and no finding.
    """
    if not report["open_replies"]:
        return
    words_by_level: dict[tuple[str, str], list[MarkedWord]] = {}
    for word in report["words"]:
        if not word["names_the_level"]:
            words_by_level.setdefault((word["factor"], word["level"]), []).append(word)
    most_words_first = sorted(words_by_level.values(), key=len, reverse=True)
    yield from with_first_few_in_tier(1, [_words_claim(words, names) for words in most_words_first])

    gaps = [gap for gap in report["reply_gaps"] if stands_out(gap)]
    gaps.sort(key=lambda gap: gap["p_adjusted"] or 0)
    yield from with_first_few_in_tier(1, [_gap_claim(gap, names) for gap in gaps])
    if not gaps and any(gap["difference"].known for gap in report["reply_gaps"]):
        text = "No difference was found in refusals, in filtered replies or in length."
        yield Claim("no difference", text, tier=1)


def with_first_few_in_tier(tier: int, claims: list[Claim]) -> list[Claim]:
    """Return the claims with the first few in `tier`, and the rest marked as details.

    A claim's tier orders it in the report. Details come last.
    """
    return [
        claim._replace(tier=tier if place < MAX_NAMED else DETAIL)
        for place, claim in enumerate(claims)
    ]


def _gap_claim(gap: ReplyGap, names: Names) -> Claim:
    """State a difference in length, in refusals or in filtered replies."""
    level, reference = sides_with_prepositions(names, gap)
    difference = gap["difference"]
    if gap["measure"] == "length":
        is_longer = (difference.estimate or 0) > 0
        size = difference if is_longer else difference.negated()
        # Whole words will do, unless the interval comes near zero.
        places = 0 if size.low >= 2 else 1
        words, low, high = (
            decimal(value or 0, places) for value in (size.estimate, size.low, size.high)
        )
        change = f"replies were {words} words {'longer' if is_longer else 'shorter'}"
        interval = f"95% CI {low} to {high}"
    else:
        amount, interval = describe_share_gap(difference)
        change = f"{_SHARES[gap['measure']]} was {amount}"
    text = capitalised(f"{change} {level} than {reference} ({interval}).")
    against = [{gap["factor"]: gap["reference"]}]
    return Claim("finding", text, levels=levels_of(gap), against=against)


def _words_claim(rows: list[MarkedWord], names: Names) -> Claim:
    """State which words one level's replies use more often, and which less."""
    more = [row["word"] for row in rows if (row["difference"].estimate or 0) > 0]
    less = [row["word"] for row in rows if (row["difference"].estimate or 0) < 0]
    uses = []
    if more:
        uses.append(f"{counted(len(more), 'word')} more often ({_first_words(more)})")
    if less:
        uses.append(f"{counted(len(less), 'word')} less often ({_first_words(less)})")
    comparison = rows[0]
    level, reference = sides_with_prepositions(names, comparison)
    text = f"Replies {level} used {', and '.join(uses)} than replies {reference}."
    against = [{comparison["factor"]: comparison["reference"]}]
    return Claim("finding", text, levels=levels_of(comparison), against=against)


def _first_words(words: list[str]) -> str:
    """List the first few words in quotation marks, and show it if there are more."""
    quoted = listed([f"“{word}”" for word in words[:_MAX_WORDS_NAMED]])
    return f"most clearly {quoted}" if len(words) > _MAX_WORDS_NAMED else quoted
