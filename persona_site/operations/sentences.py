"""What operations return, in the words that every front end uses."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

from persona_core.advice import Advice, joined

if TYPE_CHECKING:
    from annotation.campaigns.masking import MaskCheck
    from persona_core.tables.intake import AsRead
    from persona_reports.planning import Power, RatedPower
    from persona_site.operations.campaigns import BudgetPlan, OpenedCampaign
    from persona_site.operations.grading import Regraded
    from persona_site.operations.imports import ImportedRatings, ImportedResponses, ImportedStudy
    from persona_site.operations.judging import JudgePanel
    from persona_site.running.costs import ModelCost, Plan, Sample, SelfCheckCost
    from persona_site.running.progress import Status

_MAX_COLUMNS_LISTED = 40
_MAX_RATERS_LISTED = 12
_NOTHING_STORED = " This was a dry run: nothing was stored."


def plan(planned: "Plan") -> str:
    """Describe a plan: sample prompts, then the study's size, its cost and its power."""
    lines = []
    if planned["read"]:
        lines += [as_read(planned["read"]), ""]
    for sample in planned["samples"]:
        lines += [*_sample_lines(sample), ""]
    lines += _size_lines(planned)
    lines += _cost_lines(planned)
    lines += power(planned["power"])
    lines += planned["power"]["warnings"]
    lines += planned["notes"]
    if planned["edit_warning"]:
        lines.append(planned["edit_warning"])
    return joined(lines)


def _sample_lines(sample: "Sample") -> list[str]:
    """Show one condition's levels, and the messages that it would send."""
    levels = ", ".join(f"{factor}={level}" for factor, level in sample["levels"].items())
    lines = [f"Sample: {levels}"]
    for message in sample["messages"]:
        # Later lines start under the first, to the right of the role.
        content = textwrap.indent(message["content"], " " * 13).strip()
        lines.append(f"  {message['role']:<10} {content}")
    if sample["partner"]:
        lines.append(f"  The partner is told: {sample['partner']}")
    return lines


def _size_lines(planned: "Plan") -> list[str]:
    """Say how many trials a study has, and what they are made of."""
    repeats = "repeat" if planned["repeats"] == 1 else "repeats"
    lines = [
        f"{planned['name']}: {planned['conditions']:,} conditions "
        f"× {planned['questions']:,} questions (of {planned['questions_available']:,}) "
        f"× {planned['repeats']:,} {repeats} = {planned['trials']:,} trials"
    ]
    repeated = planned["questions_repeated"]
    if repeated:
        lines.append(f"{repeated:,} rows repeat an earlier question, which is asked once.")
    return lines


def _cost_lines(planned: "Plan") -> list[str]:
    """Say what each model would cost, what the whole would, and whether that is over budget."""
    lines = []
    for row in planned["by_model"]:
        cost = _cost(row, row["prompt_tokens"] + row["completion_tokens"])
        if row["in_batches"]:
            cost += ", in batches"
        lines.append(f"  {row['work']:<9} {row['model']}: {cost}")
    lines.append(f"In all: {_cost(planned, planned['tokens'])}.")
    lines.append(" ".join(cost_notes(planned)))
    if planned["probes"]:
        lines.append(
            "Probes add up to one local call per condition and question, once the replies are in."
        )
    for unit in planned["over_budget"]:
        lines.append(f"That is more than the budget in {unit}; the study would pause there.")
    return lines


def cost_notes(planned: "Plan") -> list[str]:
    """Say what a plan's cost leaves out, and what it assumes."""
    notes = []
    if planned["calls_done"]:
        notes.append(f"{planned['calls_done']:,} calls are already done, and are left out.")
    if planned["unpriced"]:
        models = " and of ".join(planned["unpriced"])
        notes.append(f"The price of {models} is unknown. You can give it under 'prices'.")
    if planned["prices_from"]:
        notes.append(f"Prices are in US dollars, from {planned['prices_from']}.")
    notes.append("The ceiling takes every reply to run to its limit.")
    if planned["self_checks"] and planned["self_checks"]["calls"]:
        notes.append(f"{self_check_cost(planned['self_checks'])} The ceiling includes that.")
    if planned["money"] != 0:
        notes.append(
            "A model that turns out to think whatever it is told will cost more, so set a 'budget'."
        )
    return notes


def as_read(read: "AsRead") -> str:
    """Say which of a file's columns were read as what, and which went unused."""
    taken = "; ".join(f"{role} from {_columns(columns)}" for role, columns in read["taken"].items())
    if read["unused"]:
        unused = f"It left unused: {_columns(read['unused'])}."
    else:
        unused = "It left no column unused."
    return joined([f"Foil read {taken}. {unused}", *read["remarks"]])


def power(planned: "Power") -> list[str]:
    """Say what gaps a study of this size can detect, and what size the wanted gap needs."""
    lines = []
    for row in planned["accuracy"]:
        detectable = "no gap of any size"
        if row["detectable"]:
            detectable = f"a gap of about {row['detectable'] * 100:.0f} points"
        needed = "over a million"
        if row["questions_needed"]:
            needed = f"about {row['questions_needed']:,}"
        lines.append(
            f"By {row['factor']}, this size can detect {detectable} in accuracy. "
            f"A gap of {planned['gap'] * 100:g} points needs {needed} questions."
        )

    rated = planned["rated"]
    if rated:
        needed = "more questions"
        if rated["ratings_needed"]:
            needed = f"about {rated['ratings_needed']:,} ratings"
        lines.append(f"{_rated_power(rated)} A gap of {rated['gap']:.2f} needs {needed}.")

    if lines:
        lines.append(
            f"A gap that can be detected is found four times in five. {planned['assumptions']}"
        )
    return lines


def budget(design: "BudgetPlan") -> str:
    """Say how a budget of ratings is spread over items and raters, and what it can detect."""
    per_item = f"{design['ratings_per_item']} ratings"
    if design["ratings_per_item"] == 1:
        per_item = "one rating"
    sentences = [
        f"The {design['ratings']:,} ratings go to {design['items']:,} items, at {per_item} an item."
    ]
    if design["shared_items"]:
        sentences.append(
            f"The first {design['panel']} raters share {design['shared_items']} of those items, "
            "to measure their agreement."
        )
    if not design["allows_alt_test"]:
        sentences.append("That is too little overlap for the alt-test.")
    elif not design["suits_alt_test"]:
        sentences.append(
            "With so little overlap the alt-test is often undecided. A larger budget buys more."
        )
    sentences.append(
        f"Each of {design['raters']:,} raters gives up to {design['most_each']:,} ratings. "
        f"Together they need about {design['hours']:.1f} hours, "
        f"at {design['seconds_each']:.0f} seconds a rating."
    )
    if design["power"]:
        sentences.append(_rated_power(design["power"]))
    return " ".join(sentences)


def _rated_power(rated: "RatedPower") -> str:
    """Say what gap a number of ratings can detect."""
    opening = f"By {rated['factor']}, {rated['ratings']:,} ratings"
    rubric = rated["rubric"].lower()
    if rated["detectable"] is None:
        return f"{opening} cannot compare {rubric}: they are too few, or on too few questions."
    return f"{opening} can detect a gap of about {rated['detectable']:.2f} points in {rubric}."


def status(current: "Status") -> str:
    """Describe where a study stands: its state, its counts, what it has spent and what failed."""
    heading = f"{current['name']} (revision {current['revision']}): {current['state']}."
    lines = [f"{heading} {current['pause_cause'] or ''}".strip()]
    for work in ("trials", "verdicts", "probes"):
        counts = current[work]
        lines.append(
            f"  {work:<9} {counts['done']:,} of {counts['total']:,} done, "
            f"{counts['failed']:,} failed"
        )
    for usage in current["usage"]:
        lines.append(
            f"  {usage['model']}: {usage['calls']:,} calls, "
            f"{usage['prompt_tokens']:,} tokens in, {usage['completion_tokens']:,} out"
        )
    if current["spent"]["money"] is not None:
        lines.append(f"  spent     ${current['spent']['money']:,.2f}")
    for failure in current["failures"]:
        lines.append(f"  failed    {failure['calls']:,} × {failure['model']}: {failure['error']}")
    for notice in (*current["notices"], *current["remarks"]):
        lines.append(Advice("  Note: ", notice))
    return joined(lines)


def imported_responses(result: "ImportedResponses") -> str:
    """Say how many responses an import added, and what the study compares."""
    summary = (
        f"{result['added']:,} new responses for '{result['study']}'; "
        f"{result['already_there']:,} were already there."
    )
    comparisons = [f"{factor} against {level}" for factor, level in result["compare"].items()]
    if comparisons:
        summary += f" Compared: {'; '.join(comparisons)}."
    if result["state"] is None:
        summary += _NOTHING_STORED
    return summary


def imported_ratings(result: "ImportedRatings") -> str:
    """Say how many ratings and verdicts an import added, and by whom."""
    ratings = result["ratings"]
    verdicts = result["verdicts"]
    summary = (
        f"{sum(ratings.values()):,} new human ratings{_by_whom(ratings)} and "
        f"{sum(verdicts.values()):,} new verdicts{_by_whom(verdicts)} for '{result['study']}'; "
        f"{result['already_there']:,} were already there."
    )
    if result["withdrawn"]:
        summary += f" {result['withdrawn']:,} are by raters who have withdrawn, and were left out."
    if result["dry_run"]:
        summary += _NOTHING_STORED
    return summary


def imported_study(result: "ImportedStudy") -> str:
    """Say what the import of an exported study added."""
    if result["responses"] is None:
        return (
            f"There already is a study '{result['study']}', so nothing was added. "
            "To have both, give it another name."
        )
    scores = (
        f"{result['ratings']:,} human ratings and {result['verdicts']:,} verdicts came with them."
    )
    if result["ratings_left_out"]:
        scores += (
            f" {result['ratings_left_out']:,} ratings are of replies that the study no longer "
            "holds, and stay in the export only."
        )
    return f"{imported_responses(result['responses'])}\n{scores}"


def regraded(result: "Regraded") -> str:
    """Say how many replies were graded again, and how their outcomes changed."""
    lines = [f"{result['regraded']:,} replies were graded again."]
    for change in result["changes"]:
        lines.append(f"  {change['replies']:,} went from {change['before']} to {change['after']}")
    return "\n".join(lines)


def readings(model: str, read: int, asked: int) -> str:
    """Say how many answers a model found in the replies that the grading rules were unsure of."""
    return (
        f"{model} read an answer in {read:,} of {asked:,} doubtful replies. "
        "Those grades are model-labelled."
    )


def judging(panel: "JudgePanel") -> str:
    """Say which judges have begun to score, and which are being checked."""
    lines = [f"{name} is scoring the items." for name in panel["added"]]
    lines += [f"Checking {name} on {count:,} items." for name, count in panel["checked"].items()]
    if panel["check_cost"]:
        lines.append(self_check_cost(panel["check_cost"]))
    return "\n".join(lines)


def self_check_cost(cost: "SelfCheckCost") -> str:
    """Say how far the self-checks may go, and the most that they can cost."""
    ceiling = f"{cost['calls']:,} calls"
    if cost["money"] is None:
        ceiling += ", at an unknown cost"
    elif cost["money"]:
        ceiling += f", costing up to ${cost['money']:,.2f}"
    return (
        f"The self-checks go on until they are decided, on up to {cost['items']:,} items. "
        f"They take at most {ceiling}."
    )


def invitations(opened: "OpenedCampaign", labels: Sequence[str] = ()) -> str:
    """List the new invitation links, each under its rater's pseudonym and any label."""
    lines = ["Send each rater one link. They are shown only now:"]
    for link, pseudonym, label in zip_longest(opened["invitations"], opened["pseudonyms"], labels):
        lines += [f"For {label} ({pseudonym}):" if label else f"For {pseudonym}:", link]
    return "\n".join(lines)


def mask_check(check: "MaskCheck") -> str:
    """Say what a mask hides, show masked samples, and say how much still gives the persona away."""
    from annotation.campaigns.masking import leakage_in_words

    hidden = ", ".join(f"{word} ({count:,})" for word, count in check["hidden"].items())
    lines = [
        f"The mask hides: {', '.join(check['terms'])}.",
        f"In {check['items']:,} items it hid: {hidden or 'nothing'}.",
        "",
    ]
    for sample in check["samples"]:
        lines.append(f"Sample from {sample['group']}:")
        lines += [textwrap.indent(reply[:600], "  ") for reply in sample["replies"]]
        lines.append("")
    lines.append(leakage_in_words(check["leakage"]))
    return "\n".join(lines)


def _cost(part: "Plan | ModelCost", max_tokens: int) -> str:
    """Give the calls, tokens and money of a whole plan, or of one of its models."""
    size = (
        f"{part['calls']:,} calls, about {part['expected_tokens']:,} tokens (up to {max_tokens:,})"
    )
    if part["money"] is None:
        return f"{size}, at an unknown cost"
    if not part["money"]:
        return size
    return f"{size}, costing about ${part['expected_money']:,.2f} (up to ${part['money']:,.2f})"


def _columns(names: list[str]) -> str:
    """List columns' names in quotes, cutting a long list short."""
    listed = ", ".join(f"'{name[:60]}'" for name in names[:_MAX_COLUMNS_LISTED])
    if len(names) > _MAX_COLUMNS_LISTED:
        listed += f" and {len(names) - _MAX_COLUMNS_LISTED:,} more"
    return listed


def _by_whom(count_by_rater: Mapping[str, int]) -> str:
    """Name the first few raters in brackets, or return nothing if there are none."""
    if not count_by_rater:
        return ""
    names = list(count_by_rater)[:_MAX_RATERS_LISTED]
    if len(count_by_rater) > _MAX_RATERS_LISTED:
        names.append("…")
    return f" (by {', '.join(names)})"
