"""How each criterion's judge compares with the raters, as tables and as sentences for the methods.

The alt-test (alternative annotator test) asks whether a judge could stand in for a rater. A
self-check tests a judge without people, as by swapping the order of a pair.
"""

from collections.abc import Iterator
from typing import Any

from judges.checks.outcomes import SelfChecks, failed_checks
from persona_measures.scales import wording_of
from persona_reports.naming import counted, listed
from persona_reports.sheets import Sheet, column
from persona_reports.tables import Tables
from persona_reports.types import RatedSection
from persona_reports.wording import alpha_name, decimal, format_estimate
from persona_stats.results import AltTestResult

_CRITERION = column("Criterion", "text", "criterion")
_JUDGE = column("Judge", "text", "judge")
_POOLED = "These figures pool all the groups."

LABEL_QUALITY_COLUMNS = (
    column("Cases", "count", "cases"),
    column("Recall", "percent", "recall"),
    column("Precision", "percent", "precision"),
)
LABEL_QUALITY_NOTE = (
    "A case is an item whose commonest rating is that label. Recall is the share of the cases "
    "that the judge finds, and precision the share of its finds that are cases."
)


def for_each_judge(section: RatedSection) -> Iterator[RatedSection]:
    """Yield a section, and then a copy for each further judge, with that judge's validation."""
    yield section
    for name, validation in section["further_judges"].items():
        yield {
            **section,
            "judge": name,
            "validation": validation,
            "failed_checks": failed_checks(validation["checks"]),
            "unscored": None,
        }


def validation_sheets(tables: Tables) -> list[Sheet]:
    """Return the table that has a row for each criterion and judge, and that for the labels."""
    sections = [
        of_a_judge
        for section in tables.report["rated"]
        if section["judge"] or section["ratings"]
        for of_a_judge in for_each_judge(section)
    ]
    return [_criteria_sheet(sections), _labels_sheet(sections)]


def _criteria_sheet(sections: list[RatedSection]) -> Sheet:
    """Tabulate the raters' agreement, and the judge's agreement, alt-test, checks and verdict."""
    rows = [_criterion_row(section) for section in sections]
    columns = [
        _CRITERION,
        _JUDGE,
        column("Raters", "count", "raters"),
        column("Rated items", "count", "rated_items"),
        column("Alpha", "score", "alpha"),
        column("Pearson's r", "score", "pearson"),
        column("Kappa", "score", "kappa"),
        column("Alt-test", "text", "alt_test"),
        column("Winning rate", "score", "winning_rate"),
        column("Advantage", "score", "advantage"),
        column("Self-checks", "text", "checks"),
        column("Verdict", "text", "verdict"),
    ]
    sentences = ["Alpha is Krippendorff's, among the raters."]
    judged = [section for section in sections if section["judge"]]
    if any(_is_correlated(section) for section in judged):
        sentences.append(
            "On a scale, r and kappa set the judge against the raters' mean, and kappa is "
            "quadratic-weighted."
        )
    if not all(_is_correlated(section) for section in judged):
        sentences.append(
            "For labels and preferences, kappa is unweighted, and against the raters' commonest "
            "answer."
        )
    if any(row["winning_rate"] is not None for row in rows):
        sentences.append(
            "The alt-test's winning rate is the share of raters whom the judge could replace, and "
            "its advantage is how often it matches the other raters at least as well."
        )
    title = "Validation of the judge" if judged else "Agreement among the raters"
    is_worth_showing = judged or any(row["alpha"].known for row in rows)
    return Sheet(
        "validation",
        title,
        columns,
        rows if is_worth_showing else [],
        " ".join(sentences),
        among_groups=_POOLED,
        validates_a_judge=True,
    )


def _criterion_row(section: RatedSection) -> dict[str, Any]:
    validation = section["validation"]
    alt_test = validation["alt_test"] if section["ratings"] else None
    verdict = validation["verdict"] if section["ratings"] else "unvalidated"
    return {
        "criterion": section["rubric"],
        "judge": section["judge"],
        "raters": validation["raters"],
        "rated_items": validation["rated_items"],
        "alpha": validation["alpha"],
        "pearson": validation["pearson"] if _is_correlated(section) else None,
        "kappa": validation["kappa"],
        "alt_test": _alt_test_result(alt_test) if alt_test else None,
        "winning_rate": alt_test["winning_rate"] if alt_test else None,
        "advantage": alt_test["advantage"] if alt_test else None,
        "checks": (_check_results(validation["checks"]) or "not run") if section["judge"] else None,
        "verdict": verdict if section["judge"] else None,
    }


def _labels_sheet(sections: list[RatedSection]) -> Sheet:
    """Tabulate the judge's recall and precision for each label."""
    rows = [
        {"criterion": section["rubric"], "judge": section["judge"], "label": label, **figures}
        for section in sections
        for label, figures in section["validation"]["labels"].items()
    ]
    columns = [_CRITERION, _JUDGE, column("Label", "text", "label"), *LABEL_QUALITY_COLUMNS]
    return Sheet(
        "validation_labels",
        "The judge on each label",
        columns,
        rows,
        LABEL_QUALITY_NOTE,
        among_groups=_POOLED,
        validates_a_judge=True,
    )


def validation_sentences(section: RatedSection) -> Iterator[str]:
    """Give the figures of one criterion's validation, for the methods."""
    validation = section["validation"]
    if validation["alpha"].known:
        alpha = format_estimate(validation["alpha"])
        yield f"The raters' {alpha_name(section['kind'])} was {alpha}."
    if section["judge"]:
        for of_a_judge in for_each_judge(section):
            yield from _judge_sentences(of_a_judge)


def _judge_sentences(section: RatedSection) -> Iterator[str]:
    """Give one judge's agreement with the raters, its self-checks and the verdict on it."""
    validation = section["validation"]
    if section["ratings"]:
        yield from _agreement_sentences(section)
    elif section["further_judges"]:
        yield f"The judge {section['judge']} has not been compared with people."
    checks = _check_results(validation["checks"])
    yield f"Its self-checks were: {checks}." if checks else "No self-check was run on the judge."
    if section["ratings"]:
        yield f"The verdict on it was “{validation['verdict']}”."


def _agreement_sentences(section: RatedSection) -> Iterator[str]:
    """Say how closely the judge followed the raters, and how its alt-test ended."""
    validation = section["validation"]
    figures = []
    if _is_correlated(section) and validation["pearson"].known:
        figures.append(f"r = {format_estimate(validation['pearson'])}")
    if validation["kappa"].known:
        name = "quadratic-weighted kappa" if _is_correlated(section) else "kappa"
        figures.append(f"{name} = {format_estimate(validation['kappa'])}")
    if figures:
        yield f"The judge {section['judge']} agreed with the raters at {listed(figures)}."
    else:
        yield f"The agreement of the judge {section['judge']} with the raters is not known."

    for label, quality in validation["labels"].items():
        measures = {"recall": quality["recall"], "precision": quality["precision"]}
        known = [
            f"its {name} was {format_estimate(figure, 'percent')}"
            for name, figure in measures.items()
            if figure.known
        ]
        if known:
            yield f"For “{label}”, with {counted(quality['cases'], 'case')}, {listed(known)}."

    alt_test = validation["alt_test"]
    if not alt_test:
        return
    winning_rate = alt_test["winning_rate"]
    advantage = alt_test["advantage"]
    if winning_rate is None or advantage is None:
        reason = alt_test.get("reason", "too few shared items").rstrip(".")
        yield f"The alternative annotator test could not be run ({reason})."
        return
    margin = f" at a margin of {alt_test['epsilon']:g}" if "epsilon" in alt_test else ""
    yield (
        f"The alternative annotator test was {alt_test['result']}{margin}, with a winning rate of "
        f"{decimal(winning_rate)} and an advantage probability of {decimal(advantage)}."
    )


def _is_correlated(section: RatedSection) -> bool:
    """Tell whether a criterion's judge is measured by Pearson's r, as it is on a scale."""
    return wording_of(section["kind"]).agreement.measure == "pearson"


def _alt_test_result(alt_test: AltTestResult) -> str:
    return "not run" if alt_test["winning_rate"] is None else alt_test["result"]


def _check_results(checks: SelfChecks) -> str:
    """Sum up the self-checks that were run, as in "order and reversal passed; identity failed"."""
    names_by_result: dict[str, list[str]] = {}
    for name, check in checks.items():
        if check["result"] != "not run":
            names_by_result.setdefault(check["result"], []).append(name)
    return "; ".join(f"{listed(names)} {result}" for result, names in names_by_result.items())
