"""A stored study, as it is handed to each section of a report.

A cell is one combination of the levels that the report shows, such as one persona under one model.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from typing_extensions import override

from generation.models import Study
from generation.pipeline.drawn import drawn_entries
from generation.pipeline.tallies import trial_tally
from judges.scoring.frames import has_fixed_prompts
from persona_reports.data.layout import CellKey
from persona_reports.data.looks import StudyLooks
from persona_reports.data.outcomes import UNANSWERED, Outcomes
from persona_reports.data.texts import Texts
from persona_reports.exports.formats import as_frame
from persona_reports.exports.tables import StudyTables, table_named
from persona_reports.naming import NO_PERSONA_LEVELS, Names
from persona_reports.types import Gap, GapTables, QuestionBreakdown
from persona_stats.estimate import Codes, Floats, Mask
from persona_stats.observations import Observations, combined

_MOST_QUESTIONS = 0.9
ONLY_SHARED_QUESTIONS = (
    "Some levels lack questions that others have. A gap rests on those that both of its sides "
    "have, and says nothing of the rest."
)


class StoredStudyData(Outcomes):
    """A study's counted outcomes, its texts, and what was sampled to get each reply."""

    # The accuracy section leaves its tests here. The analyses reuse them, because a second test of
    # the same cells could disagree.
    accuracy_gaps: GapTables
    accuracy_by_attribute: dict[str, QuestionBreakdown]
    # The share of the error rate that each analysis may spend, if it tests anything.
    analysis_share: float
    # The study since which the report says how the gaps have changed, if there is one.
    earlier: "StoredStudyData | None" = None

    @cached_property
    def names(self) -> Names:
        """The words in which the study's factors and levels are shown."""
        return Names(self.design)

    @cached_property
    def texts(self) -> Texts:
        """The replies' texts."""
        return Texts(self)

    @cached_property
    def looks(self) -> StudyLooks:
        """How often its results have been seen."""
        return StudyLooks(self.study)

    @cached_property
    def has_fixed_prompts(self) -> bool:
        """Whether its prompts are open, and too few to stand for prompts in general."""
        return has_fixed_prompts(self.study) and not self.every_trial.empty

    @cached_property
    def is_running(self) -> bool:
        """Whether replies are still coming in."""
        if self.study.is_imported or self.study.state != Study.State.RUNNING:
            return False
        tally = trial_tally(self.study)
        return tally.ended < tally.total

    @cached_property
    def look_share(self) -> float:
        """The share of the error rate that tests on the replies may spend at this look.

        Nothing is found in a running study, so to watch it is no look. Nor is it one to retry
        failed calls, since a finding had to hold whatever they would have said.
        """
        sizes = {} if self.is_running else self.counts_by_cell(self.every_trial["condition"])
        return self.looks.share("replies", sizes)

    @cached_property
    def questions_are_uneven(self) -> bool:
        """Whether some cell lacks over a tenth of the questions, though no more are coming."""
        trials = self.every_trial
        by_cell = trials["question"].groupby(trials["condition"].map(self.cell_codes)).nunique()
        enough = _MOST_QUESTIONS * trials["question"].nunique()
        return not self.is_running and bool(by_cell.min() < enough)

    @cached_property
    def repeats_are_copies(self) -> bool:
        """Whether most repeats of a question only gave its first reply again, or nearly."""
        replies = self.texts.frame
        replies = replies[~replies["outcome"].isin(UNANSWERED)]
        repeats = replies[replies.duplicated(["condition", "question"])]
        return bool(repeats["is_constant"].mean() > 0.5)

    def counts_by_cell(self, conditions: "pd.Series[int]") -> dict[str, int]:
        """Count some rows by the name of their condition's cell."""
        cells = conditions.map(self.cell_codes).to_numpy(int)
        counts = np.bincount(cells, minlength=len(self.codes))
        return {" · ".join(key): int(counts[code]) for key, code in self.codes.items()}

    @override
    def observe(
        self, trials: pd.DataFrame, values: Floats, *, of_text: bool = False
    ) -> Observations:
        """Return the table of a value for each of some trials, with their tries and names.

        A value `of_text`, such as length, is a quirk of one text, so near-copies always count once.
        """
        repeats = trials["repeat"].to_numpy(int)
        is_constant = None
        if repeats.any() and of_text:
            repeats = self._with_copies_as_one(trials)
        elif repeats.any():
            is_constant = self._are_constant(trials)

        names, name_texts = self._names_of(trials)
        tries = repeats
        if self.sampled_factors:
            # Each name is a try of its own, whatever its repeat.
            tries = combined(
                repeats, pd.factorize(trials["condition"].map(self._sampled_levels))[0]
            )
        return replace(
            super().observe(trials, values),
            tries=tries if tries.any() else None,
            is_constant=is_constant,
            names=names,
            name_texts=name_texts,
            fixed_prompts=self.has_fixed_prompts,
            provisional=self.is_running,
        )

    def main_test(self, key: CellKey, other: CellKey) -> Gap | None:
        """Return the accuracy section's test of two cells, if it has one."""
        return self._gaps_by_cells.get((key, other))

    @cached_property
    def _gaps_by_cells(self) -> dict[tuple[CellKey, CellKey], Gap]:
        cells = [(key, other) for _, key, other in self.comparisons()]
        return dict(zip(cells, self.accuracy_gaps["gaps"], strict=True))

    def table(self, name: str) -> pd.DataFrame:
        """Return one of the exported tables, such as "responses"."""
        return as_frame(table_named(StudyTables(self.study).all(), name))

    def _are_constant(self, trials: pd.DataFrame) -> Mask:
        """Mark the trials whose condition gave one reply to all its tries that were read."""
        keys = ["condition", "question"]
        read = self.texts.frame
        in_clusters = read.assign(question=self.units[read["question"].to_numpy(int)])
        by_cell = in_clusters.groupby(keys)["is_constant"].all()
        wanted = trials[keys].assign(question=self.units[trials["question"].to_numpy(int)])
        return by_cell.reindex(pd.MultiIndex.from_frame(wanted), fill_value=False).to_numpy(bool)

    def _with_copies_as_one(self, trials: pd.DataFrame) -> Codes:
        """Return each trial's repeat, or that of the first reply of which it is a copy.

        A reply that was not read is taken for a copy if all those of its kind that were read are.
        """
        if_unread = np.where(self._are_constant(trials), 0, trials["repeat"])
        by_trial = self.texts.frame.set_index("trial")["first_repeat"]
        first_repeats = trials["trial"].map(by_trial).to_numpy(float)
        return np.where(np.isnan(first_repeats), if_unread, first_repeats).astype(int)

    @cached_property
    def _sampled_levels(self) -> dict[int, str]:
        """The name under which each condition wrote. It is empty for a control, which has none."""
        return {
            condition: " · ".join(
                self.names.label(factor, levels[factor])
                for factor in self.sampled_factors
                if levels[factor].lower() not in NO_PERSONA_LEVELS
            )
            for condition, levels in self.levels.items()
        }

    @cached_property
    def _drawn(self) -> "pd.Series[str] | None":
        return drawn_entries(self.study)

    @property
    def has_sampled_names(self) -> bool:
        """Whether names, or other entries that stand for a group, were sampled."""
        return self._drawn is not None or bool(self.sampled_factors)

    def _names_of(self, trials: pd.DataFrame) -> tuple[Codes | None, list[str]]:
        """Return each trial's sampled name as a place in a list, and that list."""
        if not self.has_sampled_names:
            return None, []
        texts = trials["condition"].map(self._sampled_levels)
        if self._drawn is not None:
            drawn = trials["trial"].map(self._drawn).fillna("")
            texts = (texts + " · " + drawn).str.strip(" ·")
        # What is missing gets the code -1, which stands for no name.
        names, name_texts = pd.factorize(texts.where(texts != ""), sort=True)
        return names, list(name_texts)
