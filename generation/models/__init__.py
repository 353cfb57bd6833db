from generation.models.calls import BatchJob, Call, Endpoint, Usage, Worker
from generation.models.passages import Passage
from generation.models.studies import Condition, Notice, Question, Revision, Study
from generation.models.trials import Grade, Item, Probe, Rubric, Trial

__all__ = [
    "BatchJob",
    "Call",
    "Condition",
    "Endpoint",
    "Grade",
    "Item",
    "Notice",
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
