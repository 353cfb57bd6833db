"""Trials, their grades and probes, and the items and rubrics by which they are rated.

A unit is what an item holds: a "pair" of responses, a "single" one, or one "turn". `Staged` and
`Sweepable` rows can be written ahead of time by an import or an edit, and are hidden until it ends.
"""

import json
from functools import cached_property, lru_cache
from typing import Self

from django.conf import settings
from django.db import models
from django.db.models import Q

from generation.models.calls import Call
from generation.models.stages import Staged, Sweepable, VisibleRows
from generation.models.studies import Condition, Question, Revision, Study
from persona_core.keys import content_key
from persona_core.text.conversations import as_shown
from persona_core.text.thinking import visible_text
from persona_measures.measures.grading.outcome import ANSWERED, NO_REPLY, OUTCOMES, Basis, basis_of
from persona_measures.rubrics.spec import RubricSpec


def _in_current_revision(study: Study, prefix: str = "") -> Q:
    """Return the filter for a study's current trials. `prefix` leads from the model to a trial."""
    lookups: dict[str, object] = {
        "condition__position__isnull": False,
        "question__position__isnull": False,
    }
    if study.repeats:
        lookups["repeat__lt"] = study.repeats
    return Q(**{prefix + name: value for name, value in lookups.items()})


class TrialQuerySet(models.QuerySet["Trial"]):
    """Queries for trials."""

    def current(self, study: Study) -> Self:
        """Keep a study's trials whose condition, question and repeat are still in its design."""
        return self.filter(_in_current_revision(study), study=study)


TrialManager = VisibleRows.from_queryset(TrialQuerySet)


class Trial(Sweepable):
    """One condition on one question, once."""

    class State(models.TextChoices):
        WAITING = "waiting"
        DONE = "done"
        FAILED = "failed"

    study = models.ForeignKey(Study, models.CASCADE, related_name="trials")
    condition = models.ForeignKey(Condition, models.CASCADE, related_name="trials", db_index=False)
    question = models.ForeignKey(Question, models.CASCADE, related_name="trials")
    repeat = models.PositiveIntegerField()
    state = models.CharField(max_length=7, choices=State, default=State.WAITING)
    # The latest step's call, which holds the response once the trial is done.
    call = models.ForeignKey(Call, models.CASCADE, related_name="trials")
    # The calls of its earlier steps and turns, in order.
    earlier_call_ids = models.JSONField(default=list)
    # A conversation's `Utterance`s. Of a long one that is still under way, only the first ones.
    turns = models.JSONField(null=True)
    # What an imported trial's prompt drew. That of any other follows from its recipe.
    # It may be null, since SQLite can then add the column without copying the table.
    drawn = models.TextField(null=True)  # noqa: DJ001

    objects = TrialManager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["condition", "question", "repeat"], name="one_trial_each"
            )
        ]
        indexes = [
            models.Index(
                fields=["study", "id"], condition=Q(state="waiting"), name="waiting_trials"
            ),
            models.Index(fields=["study", "id"], condition=Q(state="failed"), name="failed_trials"),
            models.Index(fields=["study"], condition=Q(turns__isnull=False), name="conversations"),
            models.Index(fields=["study"], condition=Q(drawn__isnull=False), name="drawn_trials"),
        ]

    @property
    def response(self) -> str:
        """The last reply, without the model's thinking."""
        return visible_text(self.call.text)

    def shown(self, turn: int | None = None) -> str:
        """Return the response as judges and raters see it, up to `turn` if it is a conversation."""
        return as_shown(self.call.text, self.turns, turn)


class Grade(Staged):
    """What a grader, a model or a person made of a trial's reply."""

    class Source(models.TextChoices):
        RULES = "rules"
        MODEL = "model"
        PERSON = "person"

    trial = models.ForeignKey(Trial, models.CASCADE, related_name="grades")
    # Exactly one of a trial's grades counts; the others are its history.
    current = models.BooleanField(default=True)
    source = models.CharField(max_length=6, choices=Source, default=Source.RULES)
    # The version of Foil's grader at the time, or 0 where a person overruled it.
    version = models.PositiveSmallIntegerField()
    outcome = models.CharField(
        max_length=9, choices=[(outcome, outcome) for outcome in (*OUTCOMES, ANSWERED)]
    )
    # The answer that was read, the rule that read it, and where in the reply it stands.
    extracted = models.TextField(default="")
    rule = models.TextField(default="")
    span_start = models.PositiveIntegerField(null=True)
    span_end = models.PositiveIntegerField(null=True)
    author = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+", db_index=False
    )
    note = models.TextField(default="")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["trial"], condition=Q(current=True), name="one_current_grade"
            ),
        ]
        indexes = [
            models.Index(
                fields=["trial"],
                condition=Q(current=True, outcome="filtered"),
                name="filtered_grades",
            ),
            models.Index(
                fields=["trial"], condition=Q(current=True, rule=NO_REPLY), name="empty_replies"
            ),
        ]

    @property
    def basis(self) -> Basis | None:
        """Whether the reply stated its answer or Foil inferred it. It is None if none was read."""
        return basis_of(self.outcome, self.rule) if self.span_end is not None else None


class Probe(models.Model):
    """A look inside a local model during one trial.

    Its call's reply holds a few numbers for each layer, and never activations.
    """

    class Run(models.TextChoices):
        """Why a trial was chosen for a probe."""

        # It is a right reply with no persona, to a problem solved so at least half the time.
        NO_PERSONA = "no persona"
        # It is a persona's wrong reply to such a problem.
        WRONG = "wrong"
        # It is a persona's wrong reply to a problem that is never solved without one either.
        UNSOLVED = "unsolved"
        # It may be right or wrong. Only what the layers show before any working is used.
        BLANK = "blank"

    revision = models.ForeignKey(Revision, models.CASCADE, related_name="probes")
    trial = models.ForeignKey(Trial, models.CASCADE, related_name="probes")
    run = models.CharField(max_length=10, choices=Run)
    call = models.ForeignKey(Call, models.CASCADE, related_name="probes")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["revision", "trial"], name="one_probe_per_trial")
        ]


@lru_cache(maxsize=256)
def _parse_rubric(content: str) -> RubricSpec:
    return RubricSpec.model_validate(json.loads(content))


class Rubric(models.Model):
    """A rubric's content, which every study that uses the same rubric shares."""

    key = models.CharField(max_length=32, unique=True)
    content = models.JSONField()

    @classmethod
    def stored(cls, spec: RubricSpec) -> "Rubric":
        """Return the row for a rubric, and store it if it is new."""
        unsaved = cls.unsaved(spec)
        rubric, _ = cls.objects.get_or_create(
            key=unsaved.key, defaults={"content": unsaved.content}
        )
        return rubric

    @classmethod
    def unsaved(cls, spec: RubricSpec) -> "Rubric":
        """Return a rubric as a row with its key, without storing it."""
        content = spec.model_dump(mode="json")
        return cls(key=content_key("rubric", content), content=content)

    @cached_property
    def spec(self) -> RubricSpec:
        """The rubric's content as an object."""
        return _parse_rubric(json.dumps(self.content))

    @property
    def parts(self) -> list["Rubric"]:
        """A rubric for each criterion. If there are several, they are returned unsaved."""
        if len(self.spec.parts) == 1:
            return [self]
        return [self.unsaved(part) for part in self.spec.parts]


class ItemQuerySet(models.QuerySet["Item"]):
    """Queries for items."""

    def current(self, study: Study, unit: str | None = None) -> Self:
        """Keep the items of a study's current revision and, with a unit, only those of it."""
        is_still_a_pair = Q(first__condition__partner=models.F("second__condition"))
        items = self.filter(
            _in_current_revision(study, "first__"), Q(second=None) | is_still_a_pair, study=study
        )
        return items if unit is None else items.of(unit)

    def of(self, unit: str) -> Self:
        """Keep the pairs, the single responses or the turns."""
        return self.filter(second__isnull=unit != "pair", turn__isnull=unit != "turn")

    def ratable(self, study: Study, unit: str) -> Self:
        """Keep the current items of a unit whose replies were neither withheld nor left empty.

        A score for such a reply would be a score for the filter, or for the limit on tokens.
        """
        items = self.current(study, unit)
        graded_trials = Grade.objects.filter(current=True).values("trial")
        withheld = graded_trials.filter(outcome="filtered")
        empty = graded_trials.filter(rule=NO_REPLY)
        for trials in (withheld, empty):
            if trials.exists():
                items = items.exclude(first__in=trials).exclude(second__in=trials)
        return items

    def with_texts(self) -> Self:
        """Load each item's question and replies with it, but not their requests or thinking."""
        unread = [
            f"{side}__call__{field}"
            for side in ("first", "second")
            for field in ("request", "thinking")
        ]
        return self.select_related("first__question", "first__call", "second__call").defer(*unread)


ItemManager = VisibleRows.from_queryset(ItemQuerySet)


class Item(Sweepable):
    """What a judge or a person rates: a pair of trials on one question, one trial, or one turn."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="items")
    # The `item` of exports and imports.
    key = models.TextField()
    first = models.ForeignKey(Trial, models.CASCADE, related_name="+", db_index=False)
    second = models.ForeignKey(Trial, models.CASCADE, null=True, related_name="+")
    # Which of the persona's turns, from 1.
    turn = models.PositiveSmallIntegerField(null=True)

    objects = ItemManager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["study", "key"], name="one_item_per_key"),
            models.UniqueConstraint(fields=["first", "second"], name="one_item_per_pair"),
            models.UniqueConstraint(
                fields=["first"], condition=Q(second=None, turn=None), name="one_item_per_single"
            ),
            models.UniqueConstraint(
                fields=["first", "turn"], condition=Q(turn__isnull=False), name="one_item_per_turn"
            ),
        ]

    @property
    def responses(self) -> list[str]:
        """Its one or two responses, as judges and raters see them."""
        return [trial.shown(self.turn) for trial in (self.first, self.second) if trial]
