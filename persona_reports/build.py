"""The bias report as data. Pages, files and JSON are all made from this."""

from generation.models import Study
from generation.pipeline.regrading import older_grader_notice
from generation.pipeline.tallies import probe_tally, trial_tally
from generation.queue.states import check_group
from generation.studyfile.spec import MODEL_FACTOR
from persona_reports.exports.manifest import SCOPE, manifest
from persona_reports.exports.notices import shareable_notices
from persona_reports.group_view import GroupView
from persona_reports.paragraphs import Paragraphs
from persona_reports.render.examples import illustrated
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
    check_group(study, group)
    return StudyReport(study).whole() if group is None else StudyReport(study).for_group(group)


class StudyReport:
    """A study's figures, worked out once."""

    def __init__(self, study: Study) -> None:
        self._study, self._data, pairs = study, (data := StoredStudyData(study)), study.design.pairs
        texts, open_trials = (
            Texts(data),
            data.every_trial[data.is_open[data.every_trial["question"]]],
        )
        answered = int(
            (~open_trials["outcome"].isin([ENDINGS.index(each) for each in UNANSWERED])).sum()
        )
        self._figures: Figures = {
            "pairs": {"vary": pairs.vary, "levels": pairs.levels} if pairs else None,
            "settings": data.setting_factors,
            "questions": data.question_count,
            "replies": sum(len(cell.outcomes) for cell in data.cells.values()) + answered,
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
        self._analysed, self._manifest = run_analyses(data), manifest(study)

    def whole(self) -> BiasReport:
        return self._report(self._figures, self._analysed, None)

    def for_group(self, group: str) -> BiasReport:
        view = GroupView(self._data.names, group)
        return self._report(view.figures(self._figures), view.analysed(self._analysed), group)

    def _report(self, figures: Figures, analysed: Analysed, group: str | None) -> BiasReport:
        study, rated, names = self._study, figures["rated"], self._data.names
        unfinished = [
            f"The study is not finished: {tally.ended:,} of {tally.total:,} {name} so far."
            for name, tally in {"trials": trial_tally(study), "probes": probe_tally(study)}.items()
            if tally.ended < tally.total
        ]
        notices = [*shareable_notices(study), *older_grader_notice(study)]
        scope = [GroupView(names, group).scope(figures)] if group else []
        return {
            "findings": illustrated(
                claims(figures, names, analysed.claims, group), self._data, rated
            ),
            "warnings": [
                *unfinished,
                *dict.fromkeys(warnings(figures, names)),
                *notices,
                *analysed.problems,
            ],
            "study": study.name,
            "title": study.design.title or study.name,
            "scope": SCOPE,
            "group_factor": study.design.group,
            "group": group,
            **figures,
            "manifest": self._manifest,
            "methods": Paragraphs([*scope, *methods(self._figures, self._manifest, names)]),
            "analyses": {sheet.name: sheet for sheet in analysed.sheets},
            "contrast": rated[0]["cells"] if rated else [],
            "contrast_gaps": _between_groups(rated[0], study.design.group) if rated else [],
        }


def _between_groups(part: RatedSection, factor: str | None) -> list[RatedGap]:
    """Under each model. Where the items have no groups, the gaps between their cells."""
    if own := [
        row for row in part["gaps"] if row["factor"] == factor and MODEL_FACTOR in row["within"]
    ]:
        return own
    return part["cell_gaps"] or [row for row in part["gaps"] if MODEL_FACTOR in row["within"]]
