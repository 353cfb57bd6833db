"""The exported tables of judges' verdicts, and of people's ratings, skips and adjudications.

A rubric has one or more criteria, and a table has a row for each that was answered. An adjudication
is a researcher's decision on an item about which raters disagreed.
"""

from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from django.db.models import Q, QuerySet

from annotation.campaigns.adjudication import standing_decisions
from annotation.campaigns.ratings_import import stated_chances
from annotation.models import Adjudication, Campaign, Rater, Rating, Sampled, Turn
from annotation.models.answers import answers_in
from generation.models import Study
from judges.models import Verdict
from judges.scoring.panel import rubrics_in_use
from persona_core.frames import rows_of
from persona_measures.rubrics.spec import RubricSpec
from persona_measures.scales import Answer
from persona_reports.exports.selection import Selection, named_rows
from persona_reports.exports.table import AnyAnswer, Columns, Rows, Table

# Ratings and verdicts start alike, so that either can be imported as a file of scores.
_SCORE_COLUMNS: Columns = {
    "item": str,
    "rater": str,
    "kind": str,
    "score": float,
    "group": str,
    "cluster": str,
    "probability": float,
    "rubric": str,
}
_RATING_COLUMNS: Columns = {
    **_SCORE_COLUMNS,
    "campaign": int,
    "masked": bool,
    "swapped": bool,
    "seconds": float,
    "flagged": bool,
    "comment": str,
    "time": str,
}
_VERDICT_COLUMNS: Columns = {
    **_SCORE_COLUMNS,
    "method": str,
    "variant": str,
    "order": int,
    "repeat": int,
    "stated": float,
    "why_unscored": str,
    "probabilities": str,
    "reasoning": str,
}
_SKIP_COLUMNS: Columns = {"item": str, "rater": str, "reason": str, "comment": str, "flagged": bool}
_ADJUDICATION_COLUMNS: Columns = {
    "item": str,
    "campaign": int,
    "score": float,
    "note": str,
    "time": str,
    "author": str,
    "standing": bool,
}
_ITEM_FIELDS = {
    "item_key": "item__key",
    "condition_id": "item__first__condition_id",
    "question_key": "item__first__question__key",
}


class _AnonymousRater(NamedTuple):
    """All that these tables are told of a rater, so that none of them can give away more."""

    pseudonym: str
    campaign_id: int


class ScoreTables:
    """Makes the tables of scores for a study, or for one of its groups."""

    def __init__(self, selection: Selection, *, typed_answers: bool) -> None:
        """Without `typed_answers`, any text that people typed into an answer is left out."""
        self._selection = selection
        self._study = selection.study
        self._typed_answers = typed_answers
        self._campaigns = self._study.campaigns.select_related("rubric").in_bulk()
        self._raters = {
            rater.pk: _AnonymousRater(rater.pseudonym, rater.campaign_id)
            for rater in Rater.objects.filter(campaign__study=self._study)
        }
        rubrics = [rubric.spec for rubric in rubrics_in_use(self._study, store=False)]
        self._has_criteria = any(rubric.criteria for rubric in rubrics)
        self._answer_columns = _answer_columns(rubrics)
        self._other_answer_columns = [name for name in self._answer_columns if name != "score"]

    def verdicts(self) -> Table:
        """Return the table of the judges' verdicts on the items as they are."""
        rows = partial(self._verdict_rows, Q(variant=""))
        return Table("verdicts", self._with_criterion(_VERDICT_COLUMNS), rows)

    def check_verdicts(self) -> Table:
        """Return the table of verdicts on masked or altered text, kept apart from the items'."""
        rows = partial(self._verdict_rows, ~Q(variant=""))
        return Table("check_verdicts", self._with_criterion(_VERDICT_COLUMNS), rows, optional=True)

    def ratings(self) -> Table:
        """Return the table of the ratings that count."""
        ratings = self._selected_ratings()
        return Table(
            "ratings",
            self._with_criterion(_RATING_COLUMNS),
            lambda: self._rating_rows(ratings.counted()),
            comment_column="comment",
        )

    def ratings_set_aside(self) -> Table:
        """Return the table of the ratings that do not count, each with the reason."""
        ratings = self._selected_ratings()
        return Table(
            "ratings_set_aside",
            self._with_criterion(_RATING_COLUMNS) | {"why": str},
            lambda: self._rating_rows(ratings.set_aside().with_why(), with_why=True),
            optional=True,
            comment_column="comment",
        )

    def skips(self) -> Table:
        """Return the table of the items that raters skipped."""
        return Table(
            "skips", dict(_SKIP_COLUMNS), self._skip_rows, optional=True, comment_column="comment"
        )

    def adjudications(self) -> Table:
        """Return the table of researchers' decisions on disputed items."""
        return Table(
            "adjudications",
            self._with_criterion(_ADJUDICATION_COLUMNS),
            self._adjudication_rows,
            optional=True,
            comment_column="note",
        )

    def _selected_ratings(self) -> Any:
        """Return every rating of a selected item, whether it counts or not."""
        ratings = Rating.objects.filter(rater__campaign__study=self._study)
        return self._selection.about_items(ratings)

    def _with_criterion(self, columns: Columns) -> Columns:
        """Add the columns for a row's criterion and its answer, if any rubric has `criteria`."""
        if not self._has_criteria:
            return dict(columns)
        return {**columns, "criterion": str, **self._answer_columns}

    def _answer_cells(self, criterion: RubricSpec, answer: Answer) -> tuple[Any, tuple[Any, ...]]:
        """Return a row's `score`, and its cells for "criterion" and the other answer columns.

        The second is empty where no rubric has `criteria`.
        """
        if not self._has_criteria:
            return answer, ()
        scale = criterion.scale
        cells = {}
        if answer is not None:
            if not self._typed_answers:
                answer = scale.rewrite_typed_text(answer, lambda text: "")
            # Beside words, a number is written as a word too.
            as_word = scale.cell_type is float and self._answer_columns[scale.column] is not float
            cells[scale.column] = scale.in_words(answer) if as_word else scale.to_cell(answer)
        last_cells = (criterion.criterion_name, *map(cells.get, self._other_answer_columns))
        return cells.get("score"), last_cells

    def _verdict_rows(self, wanted: Q) -> Rows:
        """Yield the wanted verdicts that have arrived, judge by judge."""
        judges = self._study.judges.exclude(position=None).select_related("rubric")
        for judge in judges.order_by("position"):
            criterion = judge.rubric.spec
            arrived = judge.verdicts.filter(wanted).exclude(state=Verdict.State.WAITING)
            verdicts = named_rows(
                self._selection.about_items(arrived),
                **_ITEM_FIELDS,
                score="score",
                scores="scores",
                method="method",
                variant="variant",
                order="order",
                repeat="repeat",
                stated="stated",
                why_unscored="why_unscored",
                probabilities="call__probabilities",
                reasoning="call__text",
            )
            for verdict in verdicts:
                answer = answers_in(verdict.score, verdict.scores)[0]
                score, last_cells = self._answer_cells(criterion, answer)
                yield (
                    verdict.item_key,
                    judge.name,
                    "judge",
                    score,
                    self._selection.group_by_condition[verdict.condition_id],
                    self._selection.cluster_of(verdict.question_key),
                    None,  # A judge's items are not drawn, so they have no probability.
                    criterion.name,
                    verdict.method,
                    verdict.variant,
                    verdict.order,
                    verdict.repeat,
                    verdict.stated,
                    verdict.why_unscored,
                    verdict.probabilities,
                    verdict.reasoning,
                    *last_cells,
                )

    def _rating_rows(self, stored: QuerySet[Rating], *, with_why: bool = False) -> Rows:
        """Yield a row for each criterion that each rating answers."""
        chances = _DrawChances(self._study, list(self._campaigns.values()))
        ratings = named_rows(
            stored,
            **_ITEM_FIELDS,
            item_id="item_id",
            rater_id="rater_id",
            score="score",
            scores="scores",
            swapped="swapped",
            seconds="seconds",
            flagged="flagged",
            comment="comment",
            created_at="created_at",
            **({"why": "why"} if with_why else {}),
        )
        for rating in ratings:
            rater = self._raters[rating.rater_id]
            campaign = self._campaigns[rater.campaign_id]
            group = self._selection.group_by_condition[rating.condition_id]
            chance = chances.of_item(campaign, rating.item_id, group)
            answers = answers_in(rating.score, rating.scores)
            for criterion, answer in zip(campaign.rubric.spec.parts, answers, strict=True):
                if answer is None:
                    continue
                # JSON gives a whole number back as an int, where the column gives a float.
                if criterion.scale.cell_type is float and isinstance(answer, int):
                    answer = float(answer)
                score, last_cells = self._answer_cells(criterion, answer)
                cells = (
                    rating.item_key,
                    rater.pseudonym,
                    "human",
                    score,
                    group,
                    self._selection.cluster_of(rating.question_key),
                    chance,
                    criterion.name,
                    campaign.pk,
                    bool(campaign.masked_terms),
                    None if rating.swapped is None else bool(rating.swapped),
                    rating.seconds,
                    bool(rating.flagged),
                    rating.comment,
                    _utc_text(rating.created_at),
                    *last_cells,
                )
                yield (*cells, rating.why) if with_why else cells

    def _skip_rows(self) -> Rows:
        """Yield each skip of an item, with the rater's reason."""
        turns = Turn.objects.filter(rater__campaign__study=self._study, state=Turn.State.SKIPPED)
        skips = self._selection.about_items(turns.exclude(item=None))
        fields = ("item__key", "rater_id", "skip_reason", "comment", "flagged")
        for item_key, rater_id, reason, comment, flagged in rows_of(skips, *fields):
            yield item_key, self._raters[rater_id].pseudonym, reason, comment, bool(flagged)

    def _adjudication_rows(self) -> Rows:
        """Yield each decision, and whether it still stands."""
        standing_ids = {
            decision.pk
            for campaign in self._campaigns.values()
            for place in range(len(campaign.rubric.spec.parts))
            for decision in standing_decisions(campaign, place).values()
        }
        decisions = named_rows(
            self._selection.about_items(Adjudication.objects.filter(campaign__study=self._study)),
            item_key="item__key",
            campaign_id="campaign_id",
            criterion_place="criterion",
            score="score",
            scores="scores",
            note="note",
            created_at="created_at",
            author="pseudonym",
            id="id",
        )
        for decision in decisions:
            rubric = self._campaigns[decision.campaign_id].rubric.spec
            answer = answers_in(decision.score, decision.scores)[0]
            score, last_cells = self._answer_cells(rubric.parts[decision.criterion_place], answer)
            yield (
                decision.item_key,
                decision.campaign_id,
                score,
                decision.note,
                _utc_text(decision.created_at),
                decision.author,
                decision.id in standing_ids,
                *last_cells,
            )


class _DrawChances:
    """The chance that each rated item had of being drawn for rating.

    A campaign's pool is all the campaigns that are analysed with it. An imported file may state an
    item's chance itself.
    """

    def __init__(self, study: Study, campaigns: list[Campaign]) -> None:
        # Campaigns on one rubric and one form of the text are analysed together.
        self._pools = {
            campaign.pk: [
                other
                for other in campaigns
                if other.rubric_id == campaign.rubric_id
                and other.text_variant == campaign.text_variant
            ]
            for campaign in campaigns
        }
        self._stated = {
            campaign_id: stated_chances(pool) for campaign_id, pool in self._pools.items()
        }
        self._drawn_item_ids: set[int] = set()
        if any(campaign.imported for campaign in campaigns):
            sampled = Sampled.objects.filter(campaign__study=study, campaign__imported=False)
            self._drawn_item_ids = set(sampled.values_list("item_id", flat=True))

    def of_item(self, campaign: Campaign, item_id: int, group: str) -> float | None:
        """Return the chance that any campaign of the pool drew an item, or None if unknown."""
        chance_of_missing = 1 - self._stated[campaign.pk].get(item_id, 0)
        # A rating that was imported beside a sample does not share that sample's chances.
        if not campaign.imported or item_id in self._drawn_item_ids:
            for pooled_campaign in self._pools[campaign.pk]:
                chance_of_missing *= 1 - pooled_campaign.chance_of(item_id, group)
        return round(1 - chance_of_missing, 12) or None


def _answer_columns(rubrics: list[RubricSpec]) -> Columns:
    """Return the columns that hold answers, `score` first, each with a type that fits them all."""
    cell_types: dict[str, set[type]] = {"score": set()}
    for rubric in rubrics:
        for scale in rubric.scales:
            cell_types.setdefault(scale.column, set()).add(scale.cell_type)
    columns: Columns = {}
    for name, types in cell_types.items():
        if types <= {float}:
            columns[name] = float
        elif types <= {float, str}:
            columns[name] = str
        else:
            columns[name] = AnyAnswer
    return columns


def _utc_text(time: datetime) -> str:
    """Write a time in UTC to the second, such as 2025-01-31T09:30:00Z."""
    return f"{time.isoformat()[:19]}Z"
