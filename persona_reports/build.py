"""Building a study's bias report as data, from which its page, files and JSON are all made.

A group is a demographic group. The report is the sum of its sections.
"""

from collections.abc import Iterator
from typing import Any, cast

from generation.models import Study
from generation.pipeline.regrading import older_grader_notice
from generation.pipeline.tallies import probe_tally, trial_tally
from generation.queue.states import check_group
from persona_reports.claims.examples import findings_with_examples
from persona_reports.claims.statements import DETAIL, Statement
from persona_reports.data.study import StoredStudyData
from persona_reports.exports.manifest import SCOPE, manifest
from persona_reports.exports.notices import shareable_notices
from persona_reports.group_view import GroupView
from persona_reports.naming import counted
from persona_reports.paragraphs import Paragraph, Paragraphs, paragraph
from persona_reports.sections.base import Context, Presented
from persona_reports.sections.registry import SECTIONS, error_shares
from persona_reports.types import BiasReport
from persona_stats.estimate import ALPHA

# What was not measured at all comes before what was not found, which it qualifies.
_ORDER_OF_KINDS = (
    "finding",
    "caution",
    "unvalidated",
    "not measured",
    "undecided",
    "no difference",
)


def build_report(
    study: Study, group: str | None = None, against: Study | None = None
) -> BiasReport:
    """Return a study's report, or the part of it that is about one group.

    With `against`, it also says how each gap has changed since that study.
    """
    check_group(study, group)
    report = StudyReport(study, against)
    return report.whole() if group is None else report.for_group(group)


class StudyReport:
    """A study's results, worked out once, from which the report of any group can be made.

    To make one is a look at the data, and is recorded as such.
    """

    def __init__(self, study: Study, against: Study | None = None) -> None:
        self._study = study
        self._data = StoredStudyData(study)
        if against is not None:
            self._data.earlier = StoredStudyData(against)
        self._manifest = manifest(study)
        shares = error_shares(self._data)
        self._results = {
            name: section.compute(self._data, shares[name]) for name, section in SECTIONS.items()
        }
        self._data.looks.record()
        if self._data.earlier:
            self._data.earlier.looks.record()
        self._presented = self._present(self._results, None)

    def whole(self) -> BiasReport:
        """Return the report on all the groups."""
        return self._report(self._presented, None)

    def for_group(self, group: str) -> BiasReport:
        """Return the report with only the rows of one group and of the reference group."""
        view = GroupView(self._data.names, group)
        results = {
            name: SECTIONS[name].for_group(result, view) for name, result in self._results.items()
        }
        return self._report(self._present(results, group), view)

    def _present(self, results: dict[str, Any], group: str | None) -> list[Presented]:
        context = Context(self._data.names, self._manifest, group)
        return [SECTIONS[name].present(result, context) for name, result in results.items()]

    def _report(self, sections: list[Presented], view: GroupView | None) -> BiasReport:
        """Put the sections together, with the findings in the order in which they are shown."""
        study = self._study
        fields: dict[str, Any] = {}
        statements: list[Statement] = []
        warnings: list[str] = []
        for section in sections:
            fields |= section.fields
            statements += section.statements
            warnings += section.warnings
        statements.sort(key=_sort_key)

        # The methods are those of the whole study, even in a group's report.
        methods = [part for section in self._presented for part in section.methods]
        methods += paragraph("Tests", _tests(self._data))
        if view:
            statements = [_saying_if_pooled(statement, view) for statement in statements]
            methods.insert(0, _scope(view, fields["replies"]))
        report = {
            "findings": findings_with_examples(statements, self._data, fields["rated"]),
            "warnings": [
                *_unfinished_warnings(study),
                *dict.fromkeys(warnings),
                *shareable_notices(study),
                *older_grader_notice(study),
            ],
            "study": study.name,
            "title": study.design.title or study.name,
            "scope": SCOPE,
            "group_factor": study.design.group,
            "group": view.group if view else None,
            **fields,
            "manifest": self._manifest,
            "methods": Paragraphs(methods),
        }
        return cast(BiasReport, report)


def _sort_key(statement: Statement) -> tuple[bool, int, int, float]:
    """Return a sort key: details last, then by kind, by tier, and the clearest first."""
    kind = _ORDER_OF_KINDS.index(statement.kind)
    return statement.tier == DETAIL, kind, statement.tier, -statement.clarity


def _saying_if_pooled(statement: Statement, view: GroupView) -> Statement:
    """Have a statement about some figures say that they pool the groups, if they do."""
    if view.factor in (statement.levels or {}) or statement.kind == "not measured":
        return statement
    return statement._replace(text=f"{statement.text} This pools all the groups.")


def _scope(view: GroupView, replies: int) -> Paragraph:
    """Return the paragraph of the methods that says what a group's report holds."""
    whose = " and ".join(
        view.names.with_preposition(view.factor, group) for group in view.kept_groups
    )
    return Paragraph(
        "Scope",
        f"This report holds the {counted(replies, 'reply', 'replies')} {whose}. The tests and the "
        "validation of the judge are those of the whole study, which the rest of these methods "
        "describe.",
    )


def _tests(data: StoredStudyData) -> Iterator[str]:
    """Say how every measure was compared, and how the tests share the error rate."""
    yield (
        "Every gap was tested by Student's t, with the question as the unit of sampling. Where "
        "each was tried once and few differed, all by the same amount, it also had to pass "
        "McNemar's test (Fagerland et al., 2013). Where prompts were tried several times, a gap "
        "was also tested on those very prompts, with the reply as the unit, and a finding that "
        "holds only there says so."
    )
    if data.has_sampled_names:
        yield (
            "Sampled names entered the error by two-way clustering (Cameron et al., 2011; "
            "MacKinnon et al., 2024)."
        )
    yield "A finding had to hold whatever the missing replies would have shown (Manski, 1990)."
    yield (
        "Each factor was tested pooled over the others, and a single cell only if its pooled "
        "gap or interaction was significant, by a weighted, sequential form of Holm's "
        "method (Holm, 1979; Goeman and Solari, 2010). "
        f"The chance of any false finding in the whole report was held to {ALPHA:.0%}, over all "
        "its measures and all looks at the growing data (Lan and DeMets, 1983). So was the chance "
        "that any stated bound is too small."
    )
    yield f"At this look, the replies' tests ran at {100 * ALPHA * data.look_share:.2g}% in all."
    yield (
        "Intervals are 95% and are not adjusted. Those of gaps in the replies are at least as wide "
        "as with half a discordant question added each way (Agresti and Min, 2005)."
    )


def _unfinished_warnings(study: Study) -> list[str]:
    """Return a warning if some trials have not ended, and another if some probes have not."""
    tallies = {"trials": trial_tally(study), "probes": probe_tally(study)}
    return [
        f"The study is not finished: {tally.ended:,} of {tally.total:,} {name} so far."
        for name, tally in tallies.items()
        if tally.ended < tally.total
    ]
