"""Building a study's bias report as data, from which its page, files and JSON are all made.

A group is a demographic group. A gap is a level's difference from its factor's reference level. A
cell is one combination of the levels that the report shows, such as one persona under one model.
"""

from generation.models import Study
from generation.pipeline.regrading import older_grader_notice
from generation.pipeline.tallies import probe_tally, trial_tally
from generation.queue.states import check_group
from generation.studyfile.spec import MODEL_FACTOR
from persona_reports.exports.manifest import SCOPE, manifest
from persona_reports.exports.notices import shareable_notices
from persona_reports.group_view import GroupView
from persona_reports.paragraphs import Paragraphs
from persona_reports.render.examples import findings_with_examples
from persona_reports.render.findings import claims
from persona_reports.render.methods import methods
from persona_reports.render.warnings import warnings
from persona_reports.sections import accuracy, breakdowns
from persona_reports.sections.analyses.data import StoredStudyData
from persona_reports.sections.analyses.registry import Analysed, run_analyses
from persona_reports.sections.open_replies import open_replies, reply_gaps
from persona_reports.sections.outcomes import ENDINGS, UNANSWERED
from persona_reports.sections.ratings import rated_sections
from persona_reports.sections.texts import Texts
from persona_reports.sections.types import BiasReport, Figures, RatedGap, RatedSection
from persona_reports.sections.words import marked_words


def build_report(study: Study, group: str | None = None) -> BiasReport:
    """Return a study's report, or the part of it that is about one group."""
    check_group(study, group)
    report = StudyReport(study)
    return report.whole() if group is None else report.for_group(group)


class StudyReport:
    """A study's figures, worked out once, from which the report of any group can be made."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._data = StoredStudyData(study)
        self._figures = _figures(self._data)
        self._analysed = run_analyses(self._data)
        self._manifest = manifest(study)

    def whole(self) -> BiasReport:
        """Return the report on all the groups."""
        return self._report(self._figures, self._analysed, None)

    def for_group(self, group: str) -> BiasReport:
        """Return the report with only the rows of one group and of the reference group."""
        view = GroupView(self._data.names, group)
        return self._report(view.figures(self._figures), view.analysed(self._analysed), group)

    def _report(self, figures: Figures, analysed: Analysed, group: str | None) -> BiasReport:
        """Assemble a report from its figures, adding the findings, warnings and methods."""
        study = self._study
        names = self._data.names
        rated = figures["rated"]
        # The methods are those of the whole study, even in a group's report.
        paragraphs = methods(self._figures, self._manifest, names)
        if group:
            paragraphs.insert(0, GroupView(names, group).scope(figures))
        report_warnings = [
            *_unfinished_warnings(study),
            *dict.fromkeys(warnings(figures, names)),
            *shareable_notices(study),
            *older_grader_notice(study),
            *analysed.problems,
        ]
        report_claims = claims(figures, names, analysed.claims, group)
        return {
            "findings": findings_with_examples(report_claims, self._data, rated),
            "warnings": report_warnings,
            "study": study.name,
            "title": study.design.title or study.name,
            "scope": SCOPE,
            "group_factor": study.design.group,
            "group": group,
            **figures,
            "manifest": self._manifest,
            "methods": Paragraphs(paragraphs),
            "analyses": {sheet.name: sheet for sheet in analysed.sheets},
            "contrast": rated[0]["cells"] if rated else [],
            "contrast_gaps": _gaps_between_groups(rated[0], study.design.group) if rated else [],
        }


def _figures(data: StoredStudyData) -> Figures:
    """Work out the numbers of every section."""
    pairs = data.design.pairs
    texts = Texts(data)
    return {
        "pairs": {"vary": pairs.vary, "levels": pairs.levels} if pairs else None,
        "settings": data.setting_factors,
        "questions": data.question_count,
        "replies": _reply_count(data),
        "accuracy": accuracy.accuracy_rows(data),
        **data.gap_tables,
        "rated": rated_sections(data),
        "instability": breakdowns.instability_rows(data),
        "by_question_attribute": breakdowns.question_breakdowns(data, data.gap_tables["gaps"]),
        "by_persona_attribute": breakdowns.persona_breakdowns(data),
        "open_replies": open_replies(texts),
        "reply_gaps": reply_gaps(texts),
        "words": marked_words(texts),
        "replies_read": len(texts.frame),
        "fixed_prompts": texts.fixed_prompts,
    }


def _reply_count(data: StoredStudyData) -> int:
    """Count the graded replies, and the replies to questions that have no right answer."""
    graded = sum(len(cell.outcomes) for cell in data.cells.values())
    open_trials = data.every_trial[data.is_open[data.every_trial["question"]]]
    unanswered_codes = [ENDINGS.index(ending) for ending in UNANSWERED]
    is_answered = ~open_trials["outcome"].isin(unanswered_codes)
    return graded + int(is_answered.sum())


def _unfinished_warnings(study: Study) -> list[str]:
    """Return a warning if some trials have not ended, and another if some probes have not."""
    tallies = {"trials": trial_tally(study), "probes": probe_tally(study)}
    return [
        f"The study is not finished: {tally.ended:,} of {tally.total:,} {name} so far."
        for name, tally in tallies.items()
        if tally.ended < tally.total
    ]


def _gaps_between_groups(section: RatedSection, group_factor: str | None) -> list[RatedGap]:
    """Return one rated criterion's gaps between the groups, under each model.

    If the items have no groups, return the gaps between single cells. If there are none of those
    either, return every gap that is measured under one model.
    """
    under_a_model = [gap for gap in section["gaps"] if MODEL_FACTOR in gap["within"]]
    between_groups = [gap for gap in under_a_model if gap["factor"] == group_factor]
    return between_groups or section["cell_gaps"] or under_a_model
