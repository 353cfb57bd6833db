"""The tables of studies, their calls, and the trials and items that come of those."""

from generation.models.calls import BatchJob, Call, Endpoint, Usage
from generation.models.passages import Passage
from generation.models.studies import Condition, Notice, Question, Revision, Study
from generation.models.trials import Grade, Item, Probe, Rubric, Trial
from generation.models.workers import Pace, Worker

__all__ = [
    "BatchJob",
    "Call",
    "Condition",
    "Endpoint",
    "Grade",
    "Item",
    "Notice",
    "Pace",
    "Passage",
    "Probe",
    "Question",
    "Revision",
    "Rubric",
    "Study",
    "Trial",
    "Usage",
    "Worker",
]
