"""How many of a study's trials and probes are done. Partial indexes keep the counts quick at any size."""

from dataclasses import dataclass

from django.db.models import Count

from generation.models import Call, Probe, Study, Trial


@dataclass(frozen=True)
class Tally:
    total: int
    done: int
    failed: int

    @property
    def ended(self) -> int:
        return self.done + self.failed


def trial_tally(study: Study) -> Tally:
    assert study.revision is not None
    if study.is_imported:
        return Tally(study.revision.imported_trials, study.revision.imported_trials, 0)
    waiting, failed = (
        study.trials.filter(state=state).count()
        for state in (Trial.State.WAITING, Trial.State.FAILED)
    )
    return Tally(
        sum(study.revision.trials_by_model.values()),
        sum(study.planned.values()) - waiting - failed,
        failed,
    )


def probe_tally(study: Study) -> Tally:
    """Probes are chosen once every reply is graded."""
    states = dict(
        Probe.objects.filter(revision=study.revision)
        .values_list("call__state")
        .annotate(Count("id"))
    )
    return Tally(
        sum(states.values()), states.get(Call.State.DONE, 0), states.get(Call.State.FAILED, 0)
    )
