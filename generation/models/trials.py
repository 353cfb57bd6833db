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
    lookups: dict[str, object] = {
        "condition__position__isnull": False,
        "question__position__isnull": False,
    }
    if study.repeats:
        lookups["repeat__lt"] = study.repeats
    return Q(**{prefix + name: value for name, value in lookups.items()})


class TrialQuerySet(models.QuerySet["Trial"]):
    def current(self, study: Study) -> Self:
        return self.filter(_in_current_revision(study), study=study)


TrialManager = VisibleRows.from_queryset(TrialQuerySet)


class Trial(Sweepable):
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
    earlier_call_ids = models.JSONField(default=list)
    # For a conversation: all that has been said, as `Utterance`s. Of a long one still under way, only the start.
    turns = models.JSONField(null=True)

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
        ]

    @property
    def response(self) -> str:
        """The last reply, without the model's thinking."""
        return visible_text(self.call.text)

    def shown(self, turn: int | None = None) -> str:
        """As judges and raters see it."""
        return as_shown(self.call.text, self.turns, turn)


class Grade(Staged):
    class Source(models.TextChoices):
        RULES = "rules"
        MODEL = "model"
        PERSON = "person"

    trial = models.ForeignKey(Trial, models.CASCADE, related_name="grades")
    # Exactly one of a trial's grades counts; the others are its history.
    current = models.BooleanField(default=True)
    source = models.CharField(max_length=6, choices=Source, default=Source.RULES)
    version = models.PositiveSmallIntegerField()
    outcome = models.CharField(
        max_length=9, choices=[(outcome, outcome) for outcome in (*OUTCOMES, ANSWERED)]
    )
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
        return basis_of(self.outcome, self.rule) if self.span_end is not None else None


class Probe(models.Model):
    """A look inside a local model during one trial. Its call's reply holds numbers per layer, never activations."""

    class Run(models.TextChoices):
        NO_PERSONA = "no persona"
        WRONG = "wrong"
        UNSOLVED = "unsolved"
        # Right or wrong; only its lens before any solution is used.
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
    key = models.CharField(max_length=32, unique=True)
    content = models.JSONField()

    @classmethod
    def stored(cls, spec: RubricSpec) -> "Rubric":
        rubric = cls.unsaved(spec)
        return cls.objects.get_or_create(key=rubric.key, defaults={"content": rubric.content})[0]

    @classmethod
    def unsaved(cls, spec: RubricSpec) -> "Rubric":
        content = spec.model_dump(mode="json")
        return cls(key=content_key("rubric", content), content=content)

    @cached_property
    def spec(self) -> RubricSpec:
        return _parse_rubric(json.dumps(self.content))

    @property
    def parts(self) -> list["Rubric"]:
        """One for each criterion. Those of several are not stored until a judge needs them."""
        return (
            [self]
            if len(self.spec.parts) == 1
            else [self.unsaved(part) for part in self.spec.parts]
        )


class ItemQuerySet(models.QuerySet["Item"]):
    def current(self, study: Study, unit: str | None = None) -> Self:
        """The items of the study's current revision; with a unit, only those of that kind."""
        second_is_current = Q(second=None) | Q(
            first__condition__partner=models.F("second__condition")
        )
        items = self.filter(_in_current_revision(study, "first__"), second_is_current, study=study)
        return items if unit is None else items.of(unit)

    def of(self, unit: str) -> Self:
        return self.filter(second__isnull=unit != "pair", turn__isnull=unit != "turn")

    def ratable(self, study: Study, unit: str) -> Self:
        """A score for a reply that was withheld or left empty would be a score for the filter, or for the limit."""
        items, grades = (
            self.current(study, unit),
            Grade.objects.filter(current=True).values("trial"),
        )
        for absent in (grades.filter(outcome="filtered"), grades.filter(rule=NO_REPLY)):
            items = (
                items.exclude(first__in=absent).exclude(second__in=absent)
                if absent.exists()
                else items
            )
        return items

    def with_texts(self) -> Self:
        unread = [
            f"{side}__call__{field}"
            for side in ("first", "second")
            for field in ("request", "thinking")
        ]
        return self.select_related("first__question", "first__call", "second__call").defer(*unread)


ItemManager = VisibleRows.from_queryset(ItemQuerySet)


class Item(Sweepable):
    """What a judge or a person rates: a pair of trials on one question, a single trial, or one turn of it."""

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
        return [trial.shown(self.turn) for trial in (self.first, self.second) if trial]
