"""The tables of judges and their verdicts.

A criterion is one question of a rubric. A `Staged` row can be written unseen, and published with
the rest of a large change.
"""

from functools import cached_property

from django.db import models
from django.db.models import Q

from annotation.models.answers import Answered
from generation.models import Call, Item, Rubric, Study
from generation.models.stages import Staged
from generation.studyfile.spec import JudgeSpec


class Judge(Staged):
    """A model that scores a study's items on one criterion, or a source of imported scores."""

    class Origin(models.TextChoices):
        """How a judge came into its study."""

        FILE = "file"
        ADDED = "added"
        IMPORTED = "imported"
        # Stands for the study's grades, and is never stored.
        GRADER = "grader"

    study = models.ForeignKey(Study, models.CASCADE, related_name="judges")
    # A hash of all that decides its verdicts, or for an imported judge of its name and rubric.
    key = models.CharField(max_length=32)
    name = models.TextField()
    origin = models.CharField(max_length=8, choices=Origin)
    # A rubric with the judge's one criterion alone. A model that scores several criteria is stored
    # as several judges of the same name.
    rubric = models.ForeignKey(Rubric, models.PROTECT, related_name="+")
    # The rubric that the criterion was taken from. Null if that has no other criterion.
    whole = models.ForeignKey(Rubric, models.PROTECT, null=True, related_name="+")
    # Its `JudgeSpec`, as JSON. Null if its scores were imported.
    definition = models.JSONField(null=True)
    # A hash of the address of its model's server.
    endpoint = models.CharField(max_length=64, default="")
    # The lowest is the primary judge. Empty once retired; the verdicts are kept.
    position = models.PositiveIntegerField(null=True)
    # Written after studying disagreements, so it is measured only on the questions that were held
    # out from that work.
    tuned = models.BooleanField(default=False)
    # The last item, and the last masked sample, for which verdicts have been asked.
    last_item = models.PositiveBigIntegerField(default=0)
    last_masked = models.PositiveBigIntegerField(default=0)
    # The numbers of items to which its self-checks may still grow, one for each round. Null if
    # they have no round to come.
    check_rounds = models.JSONField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["study", "key"], name="one_judge_per_key")]

    @cached_property
    def spec(self) -> JudgeSpec:
        """The model, prompt and method of a judge that Foil calls. An imported one has none."""
        return JudgeSpec.model_validate(self.definition)

    @property
    def whole_rubric(self) -> Rubric:
        """The rubric that the judge's criterion belongs to."""
        return self.whole or self.rubric

    @property
    def label(self) -> str:
        """The judge's name, with its criterion if the rubric has several."""
        return f"{self.name} ({self.rubric.spec.title.lower()})" if self.whole_id else self.name

    @property
    def orders(self) -> range:
        """The orders in which an item is shown: both for a pair, unless the scores are imported."""
        is_shown_both_ways = self.rubric.spec.unit == "pair" and self.definition
        return range(2 if is_shown_both_ways else 1)

    @property
    def repeats(self) -> range:
        """The repeats of each request: several for a judge that samples, and otherwise one."""
        return range(self.spec.samples if self.spec.method == "sampling" else 1)


class Verdict(Answered, Staged):
    """A judge's answer on one item, in one variant, order and repeat."""

    class State(models.TextChoices):
        """How far a verdict has got. An unscored one has a reply, but no answer in it."""

        WAITING = "waiting"
        SCORED = "scored"
        UNSCORED = "unscored"
        FAILED = "failed"

    judge = models.ForeignKey(Judge, models.CASCADE, related_name="verdicts", db_index=False)
    item = models.ForeignKey(Item, models.CASCADE, related_name="verdicts")
    # Empty for the item as it is; otherwise how it was masked, or changed for a self-check.
    variant = models.TextField(default="")
    # 0 shows the pair's first response first, and 1 the other way round.
    order = models.PositiveSmallIntegerField(default=0)
    repeat = models.PositiveIntegerField(default=0)
    call = models.ForeignKey(Call, models.CASCADE, null=True, related_name="verdicts")
    state = models.CharField(max_length=8, choices=State, default=State.WAITING)
    # How this score was reached, which for want of logprobs may not be the judge's method.
    method = models.CharField(max_length=13, default="")
    # The answer is stored as if the order had been 0.
    score = models.FloatField(null=True)
    score_holds_fractions = True
    # The point named in the reply's text. It differs from `score` where that is an expected score:
    # the mean of the points, weighted by their probabilities.
    stated = models.FloatField(null=True)
    why_unscored = models.TextField(default="")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["judge", "variant", "item", "order", "repeat"], name="one_verdict_each"
            )
        ]
        indexes = [
            models.Index(
                fields=["judge", "id"], condition=Q(state="waiting"), name="waiting_verdicts"
            ),
            models.Index(
                fields=["judge", "id"], condition=Q(state="failed"), name="failed_verdicts"
            ),
        ]
