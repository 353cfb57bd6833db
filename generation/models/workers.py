"""What live processes tell each other. Times are seconds since 1970, by the database's clock."""

from django.db import models


class ServingManager(models.Manager["Worker"]):
    """Leaves out commands, which look after one study only, and workers that were stopped."""

    def get_queryset(self) -> models.QuerySet["Worker"]:
        """Return the workers that serve any study."""
        workers = super().get_queryset()
        return workers.exclude(kind=Worker.Kind.COMMAND).exclude(state=Worker.State.STOPPED)


class Worker(models.Model):
    """The last heartbeat of a process that plans studies or calls models."""

    class Kind(models.TextChoices):
        CELERY = "celery"
        SITE = "site"
        COMMAND = "command"

    class State(models.TextChoices):
        WORKING = "working"
        # It takes no more calls, and is waiting for the replies to those that it has sent.
        STOPPING = "stopping"
        STOPPED = "stopped"
        # It went silent in the middle of a transaction, which another process then ended.
        FROZEN = "frozen"

    # Backups skip this table, which describes only the present.
    in_backups = False

    name = models.CharField(max_length=200, unique=True)
    # The local model that it serves. Empty for a worker that serves API models.
    model = models.TextField(default="")
    seen_at = models.FloatField()
    kind = models.CharField(max_length=7, choices=Kind, default=Kind.CELERY)
    state = models.CharField(max_length=8, choices=State, default=State.WORKING)
    # When it last finished a round of planning.
    planned_at = models.FloatField(default=0)
    # The work that it cannot do, as `generation.queue.presence.Setback`s.
    setbacks = models.JSONField(default=list)
    # The pairs of a study's id and a model whose calls wait for one of its threads to be free.
    waiting = models.JSONField(default=list)

    objects = ServingManager()
    # Every row, those of commands and stopped workers too.
    processes = models.Manager["Worker"]()


class Pace(models.Model):
    """How fast all workers together may send requests to one endpoint."""

    in_backups = False

    # A model, for a pace that is learnt from refusals.
    # For a known limit, it is the NAME of NAME_REQUESTS_PER_MINUTE.
    scope = models.TextField()
    address_hash = models.CharField(max_length=64)
    # The seconds between two requests, or 0 for no limit.
    interval = models.FloatField(default=0)
    # The earliest moment that has not been promised to a request.
    next_at = models.FloatField(default=0)
    # Nothing is sent before this.
    held_until = models.FloatField(default=0)
    # The length of the last hold, which doubles for as long as no reply comes.
    back_off = models.FloatField(default=0)
    # When the pace was last slowed, when the server last replied, and when the row last changed.
    slowed_at = models.FloatField(default=0)
    replied_at = models.FloatField(default=0)
    updated_at = models.FloatField(default=0)
    # How the requests have fared since the interval was last reviewed.
    reviewed_at = models.FloatField(default=0)
    replies = models.PositiveIntegerField(default=0)
    refusals = models.PositiveIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["scope", "address_hash"], name="one_pace_per_endpoint")
        ]
