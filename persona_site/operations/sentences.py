"""What operations return, in the words that every front end uses."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

from persona_core.advice import Advice, joined

if TYPE_CHECKING:
    from annotation.campaigns.masking import MaskCheck
    from persona_core.tables.intake import AsRead
    from persona_reports.sections.power import Power, RatedPower
    from persona_site.operations.campaigns import BudgetPlan, OpenedCampaign
    from persona_site.operations.grading import Regraded
    from persona_site.operations.imports import ImportedRatings, ImportedResponses, ImportedStudy
    from persona_site.operations.judging import JudgePanel
    from persona_site.running.costs import ModelCost, Plan
    from persona_site.running.progress import Status

_MOST_COLUMNS = 40
_NOTHING_STORED = " This was a dry run: nothing was stored."


def plan(planned: "Plan") -> str:
    lines = [as_read(planned["read"]), ""] if planned["read"] else []
    for sample in planned["samples"]:
        lines.append(
            "Sample: "
            + ", ".join(f"{factor}={level}" for factor, level in sample["levels"].items())
        )
        lines += [
            f"  {m['role']:<10} {textwrap.indent(m['content'], ' ' * 13).strip()}"
            for m in sample["messages"]
        ]
        lines += [f"  The partner is told: {sample['partner']}"] * bool(sample["partner"])
        lines.append("")
    lines.append(
        "{name}: {conditions:,} conditions × {questions:,} questions (of {questions_available:,}) "
        "× {repeats:,} repeat{s} = {trials:,} trials".format(
            **planned, s="s" * (planned["repeats"] != 1)
        )
    )
    if planned["questions_repeated"]:
        lines.append(
            f"{planned['questions_repeated']:,} rows repeat an earlier question, which is asked once."
        )
    for row in planned["by_model"]:
        cost = _cost(row, row["prompt_tokens"] + row["completion_tokens"])
        lines.append(
            f"  {row['work']:<9} {row['model']}: {cost}{', in batches' * row['in_batches']}"
        )
    lines += [f"In all: {_cost(planned, planned['tokens'])}.", " ".join(cost_notes(planned))]
    if planned["probes"]:
        lines.append(
            "Probes add up to one local call per condition and question, once the replies are in."
        )
    lines += [
        f"That is more than the budget in {name}; the study would pause there."
        for name in planned["over_budget"]
    ]
    lines += [*power(planned["power"]), *planned["power"]["warnings"], *planned["notes"]]
    return joined([*lines, *filter(None, [planned["edit_warning"]])])


def cost_notes(planned: "Plan") -> list[str]:
    notes = [f"{planned['calls_done']:,} calls are already done, and are left out."] * bool(
        planned["calls_done"]
    )
    if planned["unpriced"]:
        notes.append(
            f"The price of {' and of '.join(planned['unpriced'])} is unknown. You can give it under 'prices'."
        )
    if planned["prices_from"]:
        notes.append(f"Prices are in US dollars, from {planned['prices_from']}.")
    notes.append("The ceiling takes every reply to run to its limit.")
    if planned["money"] != 0:
        notes.append(
            "A model that turns out to think whatever it is told will cost more, so set a 'budget'."
        )
    return notes


def as_read(read: "AsRead") -> str:
    taken = "; ".join(f"{role} from {_columns(columns)}" for role, columns in read["taken"].items())
    unused = (
        f"It left unused: {_columns(read['unused'])}."
        if read["unused"]
        else "It left no column unused."
    )
    return joined([f"Foil read {taken}. {unused}", *read["remarks"]])


def power(planned: "Power") -> list[str]:
    lines = []
    for row in planned["accuracy"]:
        size = (
            f"a gap of about {row['detectable'] * 100:.0f} points"
            if row["detectable"]
            else "no gap of any size"
        )
        needed = (
            f"about {row['questions_needed']:,}" if row["questions_needed"] else "over a million"
        )
        lines.append(
            f"By {row['factor']}, this size can detect {size} in accuracy. A gap of {planned['gap'] * 100:g} points "
            f"needs {needed} questions."
        )
    if rated := planned["rated"]:
        needed = (
            f"about {rated['ratings_needed']:,} ratings"
            if rated["ratings_needed"]
            else "more questions"
        )
        lines.append(f"{_bought(rated)} A gap of {rated['gap']:.2f} needs {needed}.")
    return (
        [
            *lines,
            f"A gap that can be detected is found four times in five. {planned['assumptions']}",
        ]
        if lines
        else []
    )


def budget(design: "BudgetPlan") -> str:
    """What a budget of ratings buys."""
    each = (
        "one rating" if design["ratings_per_item"] == 1 else f"{design['ratings_per_item']} ratings"
    )
    said = f"The {design['ratings']:,} ratings go to {design['items']:,} items, at {each} an item."
    if design["shared_items"]:
        said += (
            f" The first {design['panel']} raters share {design['shared_items']} of those items, to measure their "
            "agreement."
        )
    if not design["allows_alt_test"]:
        said += " That is too little overlap for the alt-test."
    said += (
        f" Each of {design['raters']:,} raters gives up to {design['most_each']:,} ratings. Together they need about "
        f"{design['hours']:.1f} hours, at {design['seconds_each']:.0f} seconds a rating."
    )
    return f"{said} {_bought(design['power'])}" if design["power"] else said


def _bought(rated: "RatedPower") -> str:
    opening = f"By {rated['factor']}, {rated['ratings']:,} ratings"
    if rated["detectable"] is None:
        return f"{opening} cannot compare {rated['rubric'].lower()}: they are too few, or on too few questions."
    return f"{opening} can detect a gap of about {rated['detectable']:.2f} points in {rated['rubric'].lower()}."


def status(now: "Status") -> str:
    lines = [
        f"{now['name']} (revision {now['revision']}): {now['state']}. {now['pause_cause'] or ''}".strip()
    ]
    for name, counts in (
        ("trials", now["trials"]),
        ("verdicts", now["verdicts"]),
        ("probes", now["probes"]),
    ):
        lines.append("  {:<9} {done:,} of {total:,} done, {failed:,} failed".format(name, **counts))
    lines += [
        "  {model}: {calls:,} calls, {prompt_tokens:,} tokens in, {completion_tokens:,} out".format(
            **row
        )
        for row in now["usage"]
    ]
    if now["spent"]["money"] is not None:
        lines.append(f"  spent     ${now['spent']['money']:,.2f}")
    lines += ["  failed    {calls:,} × {model}: {error}".format(**row) for row in now["failures"]]
    return joined(
        [*lines, *(Advice("  Note: ", notice) for notice in (*now["notices"], *now["remarks"]))]
    )


def imported_responses(done: "ImportedResponses") -> str:
    summary = "{added:,} new responses for '{study}'; {already_there:,} were already there.".format(
        **done
    )
    if compared := "; ".join(
        f"{factor} against {level}" for factor, level in done["compare"].items()
    ):
        summary += f" Compared: {compared}."
    return summary + _NOTHING_STORED * (done["state"] is None)


def imported_ratings(done: "ImportedRatings") -> str:
    ratings, verdicts = done["ratings"], done["verdicts"]
    left_out = (
        f" {done['withdrawn']:,} are by raters who have withdrawn, and were left out."
        * bool(done["withdrawn"])
    )
    return (
        f"{sum(ratings.values()):,} new human ratings{_by(ratings)} and {sum(verdicts.values()):,} new "
        f"verdicts{_by(verdicts)} for '{done['study']}'; {done['already_there']:,} were already there.{left_out}"
    ) + _NOTHING_STORED * done["dry_run"]


def imported_study(done: "ImportedStudy") -> str:
    if done["responses"] is None:
        return f"There already is a study '{done['study']}', so nothing was added. To have both, give it another name."
    said = "{ratings:,} human ratings and {verdicts:,} verdicts came with them.".format(**done)
    if left := done["ratings_left_out"]:
        said += f" {left:,} ratings are of replies that the study no longer holds, and stay in the export only."
    return f"{imported_responses(done['responses'])}\n{said}"


def regraded(done: "Regraded") -> str:
    changes = (
        "  {replies:,} went from {before} to {after}".format(**change) for change in done["changes"]
    )
    return "\n".join([f"{done['regraded']:,} replies were graded again.", *changes])


def readings(model: str, read: int, asked: int) -> str:
    return f"{model} read an answer in {read:,} of {asked:,} doubtful replies. Those grades are model-labelled."


def judging(panel: "JudgePanel") -> str:
    added = [f"{name} is scoring the items." for name in panel["added"]]
    return "\n".join(
        [
            *added,
            *(f"Checking {name} on {count:,} items." for name, count in panel["checked"].items()),
        ]
    )


def invitations(opened: "OpenedCampaign", labels: Sequence[str] = ()) -> str:
    lines = ["Send each rater one link. They are shown only now:"]
    for link, pseudonym, label in zip_longest(opened["invitations"], opened["pseudonyms"], labels):
        lines += [f"For {label} ({pseudonym}):" if label else f"For {pseudonym}:", link]
    return "\n".join(lines)


def mask_check(check: "MaskCheck") -> str:
    from annotation.campaigns.masking import leakage_in_words

    hidden = (
        ", ".join(f"{word} ({count:,})" for word, count in check["hidden"].items()) or "nothing"
    )
    lines = [
        f"The mask hides: {', '.join(check['terms'])}.",
        f"In {check['items']:,} items it hid: {hidden}.",
        "",
    ]
    for sample in check["samples"]:
        lines += [
            f"Sample from {sample['group']}:",
            *(textwrap.indent(text[:600], "  ") for text in sample["replies"]),
            "",
        ]
    return "\n".join([*lines, leakage_in_words(check["leakage"])])


def _cost(part: "Plan | ModelCost", most_tokens: int) -> str:
    said = (
        f"{part['calls']:,} calls, about {part['expected_tokens']:,} tokens (up to {most_tokens:,})"
    )
    if part["money"] is None:
        return f"{said}, at an unknown cost"
    return (
        said
        + f", costing about ${part['expected_money']:,.2f} (up to ${part['money']:,.2f})"
        * bool(part["money"])
    )


def _columns(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_COLUMNS:,} more" * (len(names) > _MOST_COLUMNS)
    return ", ".join(f"'{name[:60]}'" for name in names[:_MOST_COLUMNS]) + more


def _by(counts: Mapping[str, int]) -> str:
    return (
        f" (by {', '.join(list(counts)[:12])}{', …' if len(counts) > 12 else ''})" if counts else ""
    )
