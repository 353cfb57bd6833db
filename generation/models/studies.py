import json
from functools import lru_cache

from django.conf import settings
from django.db import models

from generation.models.stages import Staged
from generation.studyfile.recipes import as_asked
from generation.studyfile.spec import NO_GROUP, Design, StudySpec


class Study(Staged):
    class State(models.TextChoices):
        RUNNING = "running"
        PAUSED = "paused"
        CANCELLED = "cancelled"
        FINISHED = "finished"

    name = models.CharField(max_length=80, unique=True)
    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="own_studies"
    )
    shared_with = models.ManyToManyField(settings.AUTH_USER_MODEL, related_name="shared_studies")
    revision = models.ForeignKey("Revision", models.SET_NULL, null=True, related_name="+")
    state = models.CharField(max_length=10, choices=State, default=State.RUNNING)
    # The study file, for one that was written on the site.
    source = models.TextField(default="")
    pause_cause = models.TextField(default="")
    # How many of each model's trials have been planned under the current revision.
    planned = models.JSONField(default=dict)
    # Without a broker, the site's worker takes on only what was started there. A command runs the rest
    # itself, with its own environment's keys.
    run_by_site = models.BooleanField(default=False)
    # Of the latest start or resumption, for the time left.
    started_at = models.DateTimeField(null=True)
    calls_at_start = models.PositiveBigIntegerField(default=0)
    concurrency = models.PositiveSmallIntegerField(default=16)
    created_at = models.DateTimeField(auto_now_add=True)
    # Whether its calls go through batch endpoints, where there are any.
    batch = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.name

    @property
    def design(self) -> Design:
        assert self.revision is not None
        return _parse_design(self.revision.spec)

    @property
    def is_imported(self) -> bool:
        return not isinstance(self.design, StudySpec)

    def group_by_condition(self) -> dict[int, str]:
        factor = self.design.group or ""
        return {
            pk: levels.get(factor, NO_GROUP)
            for pk, levels in self.conditions.values_list("id", "levels")
        }

    @property
    def has_conversations(self) -> bool:
        return bool(self.design.dialogue) or (
            self.is_imported and self.trials.filter(turns__isnull=False).exists()
        )

    def clusters(self) -> dict[str, str]:
        """By key, the question that stands for all those that are one unit with it. Empty if each is its own."""
        names, first = self.design.cluster_by, dict[tuple[object, ...], str]()
        asked = (
            self.questions.exclude(position=None).order_by("key").values_list("key", "attributes")
            if names
            else ()
        )
        return {key: first.setdefault(tuple(map(own.get, names)), key) for key, own in asked}

    @property
    def repeats(self) -> int | None:
        return self.design.repeats if isinstance(self.design, StudySpec) else None


@lru_cache(maxsize=64)
def _parse_design(spec: str) -> Design:
    data = json.loads(spec)
    return (StudySpec if "prompts" in data else Design).model_validate(data)


class Revision(models.Model):
    study = models.ForeignKey(Study, models.CASCADE, related_name="revisions")
    number = models.PositiveIntegerField()
    key = models.CharField(max_length=32)
    # JSON kept as text: jsonb would reorder the factors and their levels.
    spec = models.TextField()
    trials_by_model = models.JSONField(default=dict)
    imported_trials = models.PositiveBigIntegerField(default=0)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["study", "key"], name="one_revision_per_key")
        ]


class Notice(models.Model):
    """Something found while running that bears on how the study's results should be read."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="notices")
    text = models.CharField(max_length=600)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["study", "text"], name="one_notice_per_text")
        ]


class Question(Staged):
    study = models.ForeignKey(Study, models.CASCADE, related_name="questions", db_index=False)
    key = models.CharField(max_length=32)
    # Empty once a revision no longer holds the question. Its trials and ratings are kept.
    position = models.PositiveIntegerField(null=True)
    given_id = models.TextField(default="")
    source = models.TextField(default="")
    text = models.TextField()
    choices = models.JSONField(default=list)
    answer = models.TextField()
    attributes = models.JSONField(default=dict)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["study", "key"], name="one_question_per_key")
        ]
        indexes = [models.Index(fields=["study", "position"], name="questions_in_order")]

    @property
    def full_text(self) -> str:
        return as_asked(self.text, self.choices, self.answer)


class Condition(Staged):
    study = models.ForeignKey(Study, models.CASCADE, related_name="conditions")
    key = models.CharField(max_length=32)
    model = models.TextField()
    # Counted within its model. Empty once a revision no longer holds the condition.
    position = models.PositiveIntegerField(null=True)
    levels = models.JSONField()
    recipe = models.JSONField(null=True)
    # On the first level of the study's pairs: the condition that differs only in having the second.
    partner = models.ForeignKey("self", models.SET_NULL, null=True, related_name="partnered")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["study", "key"], name="one_condition_per_key")
        ]
        indexes = [models.Index(fields=["study", "model", "position"], name="conditions_in_order")]
