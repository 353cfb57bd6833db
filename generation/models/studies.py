"""Studies, and the questions and conditions that they are made of.

A `Staged` row can be written ahead of time by an import or an edit, and is hidden until that ends.
"""

import json
from functools import lru_cache

from django.conf import settings
from django.db import models

from generation.models.stages import Staged
from generation.studyfile.recipes import as_asked
from generation.studyfile.spec import NO_GROUP, Design, StudySpec


class Study(Staged):
    """A named study, and the state of its run. Its design is in its current revision."""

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
    # Without a broker, the site's worker takes on only what was started there. A command runs the
    # rest itself, with the keys in its environment.
    run_by_site = models.BooleanField(default=False)
    # The time of the latest start or resumption, and the calls answered by then. The time left
    # is estimated from them.
    started_at = models.DateTimeField(null=True)
    calls_at_start = models.PositiveBigIntegerField(default=0)
    # The most calls that one worker has in flight to one model.
    concurrency = models.PositiveSmallIntegerField(default=16)
    created_at = models.DateTimeField(auto_now_add=True)
    # Whether its calls go through batch endpoints, where there are any.
    batch = models.BooleanField(default=False)
    # How much data each cell had each time that the results were seen: of "replies", and of
    # ratings under each rubric's key. Tests grow stricter with every such look.
    looks = models.JSONField(default=dict, db_default={})

    def __str__(self) -> str:
        return self.name

    @property
    def design(self) -> Design:
        """The current revision's design. It is a StudySpec unless the replies were imported."""
        assert self.revision is not None
        return _parse_design(self.revision.spec)

    @property
    def is_imported(self) -> bool:
        """Whether its replies were generated elsewhere."""
        return not isinstance(self.design, StudySpec)

    def group_by_condition(self) -> dict[int, str]:
        """Return each condition's demographic group, by the condition's id."""
        factor = self.design.group or ""
        return {
            pk: levels.get(factor, NO_GROUP)
            for pk, levels in self.conditions.values_list("id", "levels")
        }

    @property
    def has_conversations(self) -> bool:
        """Whether its trials are conversations, generated or imported."""
        if self.design.dialogue:
            return True
        return self.is_imported and self.trials.filter(turns__isnull=False).exists()

    def clusters(self) -> dict[str, str]:
        """Map each question's key to that of the first question in its cluster.

        It is empty if the study does not cluster its questions.
        """
        attribute_names = self.design.cluster_by
        if not attribute_names:
            return {}
        questions = self.questions.exclude(position=None).order_by("key")
        first_keys: dict[tuple[object, ...], str] = {}
        clusters = {}
        for key, attributes in questions.values_list("key", "attributes"):
            values = tuple(attributes.get(name) for name in attribute_names)
            clusters[key] = first_keys.setdefault(values, key)
        return clusters

    @property
    def repeats(self) -> int | None:
        """How often each question is asked in each condition. It is None for an imported study."""
        return self.design.repeats if isinstance(self.design, StudySpec) else None


@lru_cache(maxsize=64)
def _parse_design(spec: str) -> Design:
    """Read a revision's stored design."""
    data = json.loads(spec)
    return (StudySpec if "prompts" in data else Design).model_validate(data)


class Revision(models.Model):
    """One version of a study's design. It is never changed."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="revisions")
    number = models.PositiveIntegerField()
    key = models.CharField(max_length=32)
    # JSON kept as text: jsonb would reorder the factors and their levels.
    spec = models.TextField()
    trials_by_model = models.JSONField(default=dict)
    # An imported study plans no trials, so its count is kept here instead.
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
    """A question of a study, with its right answer if it has one."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="questions", db_index=False)
    key = models.CharField(max_length=32)
    # Empty once a revision no longer holds the question. Its trials and ratings are kept.
    position = models.PositiveIntegerField(null=True)
    # Its id in the file that it came from.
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
        """The question as it is asked, with its options."""
        return as_asked(self.text, self.choices, self.answer)


class Condition(Staged):
    """One level of every factor, and the recipe that turns a question into requests."""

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
