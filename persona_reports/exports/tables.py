"""A study's rows, streamed. Each table can be read back in by `foil import`."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from django.db.models import Q, QuerySet

from annotation.campaigns.adjudication import standing_decisions
from annotation.campaigns.ratings_import import stated_chances
from annotation.models import Adjudication, Rater, Rating, Sampled, Turn
from annotation.models.answers import answers_in
from generation.importing.messages import NOTES
from generation.importing.responses import QUESTION_ATTRIBUTES
from generation.models import Item, Study, Trial
from judges.models import Verdict
from judges.scoring.panel import rubrics_in_use
from persona_core.errors import FoilError, suggest
from persona_core.frames import rows_of
from persona_core.text.conversations import as_shown, own_words, readable
from persona_core.text.thinking import visible_text
from persona_measures.rubrics.spec import RubricSpec
from persona_measures.scales import Answer
from persona_reports.exports.evidence import COLUMNS, evidence_rows
from persona_reports.exports.messages import Messages, Notes, of_a_conversation, of_a_trial

Selection = TypeVar("Selection", bound=QuerySet[Any])
Rows = Iterator[tuple[Any, ...]]
_ITEM = ("item__key", "item__first__condition_id", "item__first__question__key")
_RATINGS = {
    "item": str,
    "rater": str,
    "kind": str,
    "score": float,
    "group": str,
    "cluster": str,
    "probability": float,
}
_OWN_WORDS = {
    "ratings": "comment",
    "ratings_set_aside": "comment",
    "skips": "comment",
    "adjudications": "note",
}


class AnyAnswer:
    """The type of a column whose cells may be any JSON."""


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, type]
    rows: Callable[[], Rows]
    # Left out of an export when it has no rows.
    optional: bool = False
    # Says who people are.
    personal: bool = False

    @property
    def own_words(self) -> str | None:
        """The column that holds what raters or adjudicators typed, if there is one."""
        column = _OWN_WORDS.get(self.name)
        return column if column in self.columns else None


class NoSuchTable(FoilError):
    """A table was asked for that the study or its report does not have."""

    code = "no_such_table"


def table_named(tables: list[Table], name: str) -> Table:
    if table := next((table for table in tables if table.name == name), None):
        return table
    raise NoSuchTable(
        f"There is no table '{name}'. {suggest(name, (table.name for table in tables))}"
    )


class StudyTables:
    def __init__(self, study: Study, group: str | None = None, *, own_words: bool = True) -> None:
        """Without `own_words`, what people typed into their answers is left out."""
        self._own_words = own_words
        self._study, self._group, self._factors = study, group, list(study.design.factors)
        pairs = study.design.pairs
        self._shared = [
            factor
            for factor in self._factors
            if factor != "group" and (not pairs or factor != pairs.vary)
        ]
        self._groups = study.group_by_condition()
        self._only = (
            None if group is None else [pk for pk, name in self._groups.items() if name == group]
        )
        self._levels = dict(study.conditions.values_list("id", "levels"))
        self._campaigns = study.campaigns.select_related("rubric").in_bulk()
        # Nothing but a pseudonym and a campaign is at hand, so no table can hold more of a rater.
        self._raters = {
            each.pk: (each.pseudonym, each.campaign_id)
            for each in Rater.objects.filter(campaign__study=study)
        }
        rubrics = [rubric.spec for rubric in rubrics_in_use(study, store=False)]
        # A study with no `criteria` keeps the very columns that it always had.
        self._has_criteria = any(rubric.criteria for rubric in rubrics)
        self._answer_columns = _answer_columns(rubrics)
        self._further_columns = list(self._answer_columns)[1:]
        self._talks, self._clusters = study.has_conversations, study.clusters()
        asked = study.questions.exclude(attributes={}).values_list("attributes", flat=True)
        self._attributes = list(
            dict.fromkeys(name for attributes in asked.iterator() for name in attributes)
        )

    def all(self) -> list[Table]:
        rated = _RATINGS | {
            "rubric": str,
            "campaign": int,
            "masked": bool,
            "swapped": bool,
            "seconds": float,
        }
        rated |= {"flagged": bool, "comment": str, "time": str}
        ratings = self._within(
            Rating.objects.filter(rater__campaign__study=self._study), "item__first__"
        )
        judged = (
            _RATINGS
            | dict.fromkeys(("rubric", "method", "variant"), str)
            | {"order": int, "repeat": int}
        )
        judged |= {"stated": float} | dict.fromkeys(
            ("why_unscored", "probabilities", "reasoning"), str
        )
        skipped: dict[str, type] = {
            **dict.fromkeys(("item", "rater", "reason", "comment"), str),
            "flagged": bool,
        }
        decided = {"item": str, "campaign": int, "score": float, "note": str, "time": str}
        decided |= {"author": str, "standing": bool}
        for columns in (rated, judged, decided) if self._has_criteria else ():
            columns |= {"criterion": str, **self._answer_columns}
        trials = self._within(Trial.objects.current(self._study))
        optional: dict[str, tuple[dict[str, type], Callable[[], Rows]]] = {
            "ratings_set_aside": (
                rated | {"why": str},
                lambda: self._ratings(ratings.set_aside().with_why(), "why"),
            ),
            "skips": (skipped, self._skips),
            "adjudications": (decided, self._adjudications),
            "failures": (
                dict.fromkeys(("question", *self._factors, "call_error"), str)
                | ({"messages": Messages} if self._talks else {}),
                self._failures,
            ),
            # These are on masked or altered text, and must not be taken for the items' own.
            "check_verdicts": (judged, lambda: self._verdicts(~Q(variant=""))),
            "evidence": (
                dict.fromkeys(COLUMNS, str),
                lambda: evidence_rows(self._study, trials, self._group),
            ),
        }
        return [
            Table("responses", self._response_columns(), self._responses),
            Table("items", self._item_columns(), self._items),
            Table("verdicts", judged, lambda: self._verdicts(Q(variant=""))),
            Table("ratings", rated, lambda: self._ratings(ratings.counted())),
            *(Table(name, *parts, optional=True) for name, parts in optional.items()),
        ]

    def _within(self, rows: Selection, prefix: str = "") -> Selection:
        return (
            rows if self._only is None else rows.filter(**{f"{prefix}condition__in": self._only})
        ).order_by("id")

    def _answer_cells(self, part: RubricSpec, answer: Answer) -> tuple[Any, tuple[Any, ...]]:
        """Return a row's `score`, and the cells from `criterion` on, where a table has those."""
        if not self._has_criteria:
            return answer, ()
        scale = part.scale
        cells = {}
        if answer is not None:
            if not self._own_words:
                answer = scale.rewrite_own_words(answer, lambda text: "")
            # Beside words, a number is written as a word too.
            as_word = scale.cell_type is float and self._answer_columns[scale.column] is not float
            cells[scale.column] = scale.in_words(answer) if as_word else scale.to_cell(answer)
        return cells.get("score"), (part.criterion_name, *map(cells.get, self._further_columns))

    def _named(self, name: str) -> str:
        """A factor keeps its name; another column of that name gives way."""
        return f"{name}_" if name in self._factors else name

    def _response_columns(self) -> dict[str, type]:
        plain = [
            name
            for name in self._attributes
            if name in QUESTION_ATTRIBUTES and name not in self._factors
        ]
        attributes = [name if name in plain else f"question.{name}" for name in self._attributes]
        columns: dict[str, type] = {
            "id": str,
            "question": str,
            "answer": str,
            "choices": list,
            "response": str,
        }
        columns |= dict.fromkeys((*self._factors, *attributes), str) | {"repeat": int}
        texts = (
            "finish_reason",
            "extracted",
            "outcome",
            "rule",
            "graded_by",
            "thinking",
            "returned_model",
        )
        columns |= {self._named(name): str for name in texts} | {
            "prompt_tokens": int,
            "completion_tokens": int,
        }
        return (
            columns | {self._named("messages"): Messages} | ({NOTES: Notes} if self._talks else {})
        )

    def _responses(self) -> Rows:
        trials = Trial.objects.current(self._study).filter(
            Q(grades__current=True) | Q(grades=None), state="done"
        )
        fields = (
            *(
                f"question__{name}"
                for name in ("given_id", "text", "answer", "choices", "attributes")
            ),
            *("condition_id", "repeat", "call__text", "call__finish_reason", "call__flags"),
            *(f"grades__{name}" for name in ("extracted", "outcome", "rule", "source")),
            *(
                f"call__{name}"
                for name in ("thinking", "returned_model", "prompt_tokens", "completion_tokens")
            ),
        )
        for *row, turns, request in rows_of(
            self._within(trials), *fields, "turns", "call__request"
        ):
            *question, choices, attributes, condition, repeat, reply, finish, flags, extracted = (
                row[:11]
            )
            known, levels = (
                json.loads(attributes) if self._attributes else {},
                self._levels[condition],
            )
            yield (
                *(*question, [] if choices == "[]" else json.loads(choices), reply),
                *(*map(levels.get, self._factors), *map(known.get, self._attributes)),
                *(
                    repeat,
                    "refusal" if "refusal" in flags and "filtered" not in flags else finish,
                    extracted or None,
                    *row[11:],
                ),
                *of_a_trial(self._study.pk, turns, request, question[1], reply)[: 1 + self._talks],
            )

    def _item_columns(self) -> dict[str, type]:
        texts = (
            "item",
            "group",
            "cluster",
            "question",
            "response_a",
            "response_b",
            "level_a",
            "level_b",
        )
        columns = dict.fromkeys(
            (*texts, *(f"{f}_" if f in texts else f for f in self._shared)), str
        ) | {"in_study": bool}
        talk = {
            f"{name}_{side}": kind
            for side in "ab"
            for name, kind in (("messages", Messages), (NOTES, Notes))
        }
        return columns | ({self._named("turn"): int, **talk} if self._talks else {})

    def _items(self) -> Rows:
        """Items of earlier revisions are here too, since they may have ratings."""
        study, pairs = self._study, self._study.design.pairs
        edited = study.revisions.count() > 1 and not study.is_imported
        current = set(Item.objects.current(study).values_list("id", flat=True)) if edited else None
        items = study.items.all() if edited else Item.objects.current(study)
        fields = (
            "id",
            "key",
            "first__condition_id",
            "second__condition_id",
            "first__question__key",
            "first__question__text",
        )
        said = ("first__call__text", "second__call__text", "turn", "first__turns", "second__turns")
        for pk, key, first, second, cluster, question, a, b, turn, *talks in rows_of(
            self._within(items, "first__"), *fields, *said
        ):
            sides = (
                self._levels[side].get(pairs.vary) if side and pairs else None
                for side in (first, second)
            )
            shared = (self._levels[first].get(factor) for factor in self._shared)
            texts, messages = [visible_text(a), b and visible_text(b)], list[Any]()
            for side, stored in enumerate(talks if self._talks else ()):
                # One turn's history is in the responses table. With every turn, it would be repeated many times over.
                messages += of_a_conversation(None if turn else stored)
                if stored:
                    shown = as_shown("", json.loads(stored), turn)
                    texts[side] = own_words(shown) if turn else readable(shown)
            yield (
                key,
                self._groups[first],
                self._clusters.get(cluster, cluster),
                question,
                *texts,
                *sides,
                *shared,
                current is None or pk in current,
                *([turn, *messages] if self._talks else ()),
            )

    def _verdicts(self, chosen: Q) -> Rows:
        fields = (
            "method",
            "variant",
            "order",
            "repeat",
            "stated",
            "why_unscored",
            "call__probabilities",
            "call__text",
        )
        for judge in (
            self._study.judges.exclude(position=None).select_related("rubric").order_by("position")
        ):
            verdicts = self._within(
                judge.verdicts.filter(chosen).exclude(state=Verdict.State.WAITING), "item__first__"
            )
            part = judge.rubric.spec
            for key, condition, cluster, score, scores, *details in rows_of(
                verdicts, *_ITEM, "score", "scores", *fields
            ):
                cell, last_cells = self._answer_cells(part, answers_in(score, scores)[0])
                yield (
                    key,
                    judge.name,
                    "judge",
                    cell,
                    self._groups[condition],
                    self._clusters.get(cluster, cluster),
                    None,
                    part.name,
                    *details,
                    *last_cells,
                )

    def _ratings(self, ratings: QuerySet[Rating], *more: str) -> Rows:
        campaigns = self._campaigns.values()
        # Campaigns on one rubric and one form of the text are analysed together.
        pools = {
            c.pk: [
                other
                for other in campaigns
                if (other.rubric_id, other.text_variant) == (c.rubric_id, c.text_variant)
            ]
            for c in campaigns
        }
        given = {pk: stated_chances(pool) for pk, pool in pools.items()}
        # A rating that was imported beside a sample does not share that sample's chances.
        sampled = Sampled.objects.filter(campaign__study=self._study, campaign__imported=False)
        drawn = (
            set(sampled.values_list("item_id", flat=True))
            if any(c.imported for c in campaigns)
            else set()
        )
        fields = (
            "item_id",
            "rater_id",
            "score",
            "scores",
            "swapped",
            "seconds",
            "flagged",
            "comment",
            "created_at",
            *more,
        )
        for key, condition, cluster, item, rater_id, score, scores, *rest in rows_of(
            ratings, *_ITEM, *fields
        ):
            (swapped, seconds, flagged, comment, time, *others), (rater, of) = (
                rest,
                self._raters[rater_id],
            )
            campaign, group = self._campaigns[of], self._groups[condition]
            missed = 1 - given[campaign.pk].get(item, 0)
            for other in pools[campaign.pk] if not campaign.imported or item in drawn else ():
                missed *= 1 - other.chance_of(item, group)
            answers = answers_in(score, scores)
            for part, answer in zip(campaign.rubric.spec.parts, answers, strict=True):
                if answer is not None:
                    # JSON gives a whole number back as an int, where the column gives a float.
                    is_whole = part.scale.cell_type is float and isinstance(answer, int)
                    cell, last_cells = self._answer_cells(
                        part, float(answer) if is_whole else answer
                    )
                    yield (
                        *(
                            key,
                            rater,
                            "human",
                            cell,
                            group,
                            self._clusters.get(cluster, cluster),
                            round(1 - missed, 12) or None,
                        ),
                        *(part.name, campaign.pk, bool(campaign.masked_terms)),
                        *(
                            None if swapped is None else bool(swapped),
                            seconds,
                            bool(flagged),
                            comment,
                            _utc(time),
                        ),
                        *last_cells,
                        *others,
                    )

    def _skips(self) -> Rows:
        skipped = Turn.objects.filter(
            rater__campaign__study=self._study, state=Turn.State.SKIPPED
        ).exclude(item=None)
        fields = ("item__key", "rater_id", "skip_reason", "comment", "flagged")
        for key, rater, reason, comment, flagged in rows_of(
            self._within(skipped, "item__first__"), *fields
        ):
            yield key, self._raters[rater][0], reason, comment, bool(flagged)

    def _adjudications(self) -> Rows:
        decided = self._within(
            Adjudication.objects.filter(campaign__study=self._study), "item__first__"
        )
        standing = {
            each.pk
            for campaign in self._campaigns.values()
            for place in range(len(campaign.rubric.spec.parts))
            for each in standing_decisions(campaign, place).values()
        }
        fields = (
            "item__key",
            "campaign_id",
            "criterion",
            "score",
            "scores",
            "note",
            "created_at",
            "pseudonym",
            "id",
        )
        for key, of, place, score, scores, note, time, author, pk in rows_of(decided, *fields):
            part = self._campaigns[of].rubric.spec.parts[place]
            cell, last_cells = self._answer_cells(part, answers_in(score, scores)[0])
            yield (
                key,
                of,
                cell,
                note,
                _utc(time),
                author,
                pk in standing,
                *last_cells,
            )

    def _failures(self) -> Rows:
        failed = self._within(Trial.objects.current(self._study).filter(state=Trial.State.FAILED))
        for text, condition, error, turns in rows_of(
            failed, "question__text", "condition_id", "call__error", "turns"
        ):
            yield (
                text,
                *map(self._levels[condition].get, self._factors),
                error,
                *of_a_conversation(turns)[: self._talks],
            )


def _answer_columns(rubrics: list[RubricSpec]) -> dict[str, type]:
    """Return the columns that hold answers, `score` first, each with a type that fits them all."""
    cell_types: dict[str, set[type]] = {"score": set()}
    for rubric in rubrics:
        for scale in rubric.scales:
            cell_types.setdefault(scale.column, set()).add(scale.cell_type)
    columns: dict[str, type] = {}
    for name, types in cell_types.items():
        if types <= {float}:
            columns[name] = float
        elif types <= {float, str}:
            columns[name] = str
        else:
            columns[name] = AnyAnswer
    return columns


def _utc(time: Any) -> str:
    return f"{time.isoformat()[:19]}Z"
