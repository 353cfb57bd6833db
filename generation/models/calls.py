"""Calls to models, what they have used, and what is known of the servers that answer them."""

from functools import cached_property

from django.db import models
from django.db.models import Q

from generation.models.passages import StoredRequest, whole_requests
from generation.models.stages import Sweepable
from generation.models.studies import Study


class Call(Sweepable):
    """One request to a model and its result. The open ones are the work queue."""

    class Kind(models.TextChoices):
        GENERATE = "generate"
        JUDGE = "judge"
        GRADE = "grade"
        # Asks a model who it is, to see whether it took on its persona.
        UPTAKE = "uptake"
        # Reads a local model's layers.
        PROBE = "probe"
        IMPORTED = "imported"

    class State(models.TextChoices):
        OPEN = "open"
        DONE = "done"
        FAILED = "failed"

    study = models.ForeignKey(Study, models.CASCADE, related_name="calls", db_index=False)
    key = models.CharField(max_length=32)
    kind = models.CharField(max_length=10, choices=Kind)
    model = models.TextField()
    state = models.CharField(max_length=6, choices=State, default=State.OPEN)
    # Who holds its lease: a worker's claims, or a batch job.
    token = models.CharField(max_length=32, default="")
    # Seconds since 1970 by the database's clock: the end of a claim's lease, or of a back-off.
    available_at = models.FloatField(default=0)
    attempts = models.PositiveSmallIntegerField(default=0)
    error = models.TextField(default="")
    returned_model = models.TextField(default="")
    finish_reason = models.TextField(default="")
    prompt_tokens = models.PositiveIntegerField(default=0)
    completion_tokens = models.PositiveIntegerField(default=0)
    # Words such as "refusal" and "filtered", which say more about how the call ended.
    flags = models.JSONField(default=list)
    # Each option's probability, if the request had options.
    probabilities = models.JSONField(null=True)
    text = models.TextField(default="")
    thinking = models.TextField(default="")
    # A long one has "history" in place of "messages", so read it through `whole_request`.
    request = models.JSONField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["study", "key"], name="one_call_per_key")]
        indexes = [
            models.Index(
                fields=["study", "model", "id"], condition=Q(state="open"), name="open_calls"
            ),
            models.Index(fields=["study", "id"], condition=Q(state="failed"), name="failed_calls"),
        ]

    @cached_property
    def whole_request(self) -> StoredRequest:
        """The request as it is sent, with any shared history filled in."""
        return whole_requests(self.study_id, [self.request])[0]

    @property
    def refused(self) -> bool:
        """Whether the model refused, or its provider withheld the reply."""
        return "refusal" in self.flags or "filtered" in self.flags


class Usage(models.Model):
    """Running totals of one model's answered calls, so that a budget check reads one row."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="usage")
    model = models.TextField()
    calls = models.PositiveBigIntegerField(default=0)
    prompt_tokens = models.PositiveBigIntegerField(default=0)
    completion_tokens = models.PositiveBigIntegerField(default=0)
    # Parts of those totals.
    cached_tokens = models.PositiveBigIntegerField(default=0)
    thinking_tokens = models.PositiveBigIntegerField(default=0)
    batch_prompt_tokens = models.PositiveBigIntegerField(default=0)
    batch_completion_tokens = models.PositiveBigIntegerField(default=0)
    # What Foil chose for this model in this study. See `generation.backends.setup`.
    setup = models.JSONField(default=dict)
    # By kind of work, how the first replies turned out.
    first_replies = models.JSONField(default=dict)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["study", "model"], name="one_usage_per_model")
        ]


class BatchJob(models.Model):
    """Calls that are with a provider's batch endpoint, or on their way there.

    They bear its token until it ends.
    """

    study = models.ForeignKey(Study, models.CASCADE, related_name="batch_jobs")
    model = models.TextField()
    token = models.CharField(max_length=32, unique=True)
    # The most that it can take from the budget.
    calls = models.PositiveIntegerField()
    tokens = models.PositiveBigIntegerField()
    money = models.FloatField()
    # The provider's id for the uploaded file of requests.
    file_id = models.TextField(default="")
    # The keys of the sets of parameters that were sent with room for thinking.
    with_room = models.JSONField(default=list)
    # The provider's id for the batch, once it has confirmed one.
    remote_id = models.TextField(default="")
    status = models.TextField(default="being sent")
    # Whether the batch is no longer wanted, and is to be cancelled.
    withdrawn = models.BooleanField(default=False)
    # These three are by the database's clock.
    created_at = models.FloatField()
    # It is stored before the provider is asked to start the batch.
    attempted_at = models.FloatField(default=0)
    checked_at = models.FloatField(default=0)


class Endpoint(models.Model):
    """What an API was found to accept for a model."""

    model = models.TextField()
    address_hash = models.CharField(max_length=64)
    capabilities = models.JSONField()
    # A hash of the parameters that were sent along, on which the findings may depend.
    parameters_key = models.CharField(max_length=32, default="")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["model", "address_hash", "parameters_key"], name="one_endpoint_each"
            )
        ]
