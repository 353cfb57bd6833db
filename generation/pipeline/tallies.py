"""How many of a study's trials and probes are done. Partial indexes keep the counts quick."""

from dataclasses import dataclass

from django.db.models import Count

from generation.models import Call, Probe, Study, Trial


@dataclass(frozen=True)
class Tally:
    """How far some work has got."""

    total: int
    done: int
    failed: int

    @property
    def ended(self) -> int:
        """The number that are done or have failed."""
        return self.done + self.failed


def trial_tally(study: Study) -> Tally:
    """Count the trials of a study's current revision."""
    assert study.revision is not None
    if study.is_imported:
        imported = study.revision.imported_trials
        return Tally(total=imported, done=imported, failed=0)
    waiting = study.trials.filter(state=Trial.State.WAITING).count()
    failed = study.trials.filter(state=Trial.State.FAILED).count()
    planned = sum(study.planned.values())
    total = sum(study.revision.trials_by_model.values())
    return Tally(total=total, done=planned - waiting - failed, failed=failed)


def probe_tally(study: Study) -> Tally:
    """Count a study's probes. There are none until every reply is graded."""
    probes = Probe.objects.filter(revision=study.revision)
    by_state = dict(probes.values_list("call__state").annotate(Count("id")))
    return Tally(
        total=sum(by_state.values()),
        done=by_state.get(Call.State.DONE, 0),
        failed=by_state.get(Call.State.FAILED, 0),
    )
