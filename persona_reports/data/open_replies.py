"""What the sections on replies' texts share: their rows, and which levels they compare."""

from functools import cached_property

import numpy as np

from generation.studyfile.spec import MODEL_FACTOR
from persona_reports.data.hypotheses import Hierarchy
from persona_reports.data.layout import Hypothesis
from persona_reports.data.outcomes import ENDINGS
from persona_reports.data.study import StoredStudyData
from persona_stats.estimate import Codes, Floats
from persona_stats.observations import Observations


class ReadTexts:
    """The replies whose texts were read, from which tables of observations are made."""

    def __init__(self, data: StoredStudyData) -> None:
        self._data = data
        frame = data.texts.frame
        self.frame = frame.assign(question=data.units[frame["question"].to_numpy(int)])
        self.outcomes: Codes = frame["outcome"].map(ENDINGS.index).to_numpy(int)
        self.is_open = frame["is_open"].to_numpy(bool)

    def observe(self, values: Floats, *, of_text: bool) -> Observations:
        """Return the table of a value for each reply. See `StoredStudyData.observe`."""
        return self._data.observe(self.frame, np.asarray(values, float), of_text=of_text)

    @cached_property
    def hypotheses(self) -> list[Hypothesis]:
        """Each level against its reference, pooled over all the other factors.

        The model is a factor here only if it is compared, paired or alone.
        """
        data = self._data
        design = data.design
        is_paired = design.pairs is not None and design.pairs.vary == MODEL_FACTOR
        factors = data.factors
        if not (MODEL_FACTOR in design.compare or is_paired or len(factors) == 1):
            factors = factors[1:]
        hypotheses = []
        for factor in factors:
            hypotheses += data.hypotheses({factor: design.reference(factor)}, apart=())
        return hypotheses

    @cached_property
    def interactions(self) -> list[Hypothesis]:
        """How each factor's gaps depend on each other factor. Opposite gaps show only so."""
        crossed = Hierarchy(self._data).interactions
        if len(self._data.design.models) == 1:
            return [hypothesis._replace(within={}) for hypothesis in crossed]
        return [hypothesis for hypothesis in crossed if not hypothesis.within]


def has_open_replies(data: StoredStudyData) -> bool:
    """Tell whether several cells have replies to questions that have no right answer."""
    return len(data.codes) > 1 and bool(data.is_open[data.every_trial["question"]].any())
