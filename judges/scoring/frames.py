"""A study's verdicts and ratings as frames. No response text is loaded."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pandas as pd
from django.db.models import Count, Q, QuerySet, TextField
from django.db.models.functions import MD5, Cast, Coalesce, Length

from annotation.campaigns.looks import Looks, looks_at
from annotation.campaigns.ratings_import import stated_chances
from annotation.campaigns.scores import scores_on
from annotation.models import Campaign, Rater, Rating, Sampled, Turn
from generation.importing.options import SIDE
from generation.models import Item, Rubric, Study
from judges.defaults import GRADER
from judges.models import Judge, Verdict
from judges.scoring.audit import audits_the_grader, grades_as_scores
from judges.scoring.panel import active_judges, rubrics_in_use
from persona_core.database import chunks
from persona_core.errors import FoilError, suggest
from persona_core.frames import frame_of
from persona_core.keys import content_key
from persona_core.text.conversations import own_words
from persona_measures.scales import Scale
from persona_stats.corrected import MIN_RATED_QUESTIONS
from persona_stats.scores import Sampling, Scores

_LONG = ["item", "rater", "score"]
_MOST_FIXED_PROMPTS = 1000


@dataclass(frozen=True)
class StudyScores:
    """On one criterion. `rubric` has that criterion alone, and `whole` all of them."""

    rubric: Rubric
    # By item id: key, condition, cluster (the question's key), group, probability, drawable, drawn and skipped.
    items: pd.DataFrame
    judges: list[Judge]
    people: pd.DataFrame
    # How the people saw the text: "" as it is, or a campaign's masking.
    variant: str
    # People's ratings on the other forms of the text, which are not pooled with these.
    other_variants: dict[str, int]
    looks: Looks
    whole: Rubric
    campaigns: list[Campaign]

    @property
    def place(self) -> int:
        return list(self.whole.spec.by_name).index(self.rubric.spec.criterion_name)

    @property
    def scale(self) -> Scale:
        return self.rubric.spec.scale

    @property
    def primary(self) -> str | None:
        return self.judges[0].name if self.judges else None

    def by_item(self) -> pd.DataFrame:
        """Return for each rated item its ratings summed up (`people`) and their number (`raters`)."""
        ratings = self.people.groupby("item")
        table = ratings.agg(raters=("score", "count"))
        people = self.scale.combine(self.people["score"], ratings.ngroup().to_numpy(), len(table))
        table.insert(0, "people", people)
        return table

    def scores(self, *, as_raters_saw: bool = False) -> Scores:
        """For estimates, every item has the judges' scores on its plain text."""
        judges = [j for j in self.judges if as_raters_saw or not j.tuned or j.name == self.primary]
        series = [item_scores(judge, self.variant if as_raters_saw else "") for judge in judges]
        verdicts = pd.concat(series) if series else pd.DataFrame(columns=_LONG)
        if as_raters_saw or not judges or not judges[0].tuned:
            return self.with_verdicts(verdicts)
        # A judge that was tuned on rated items would seem to predict them, so its parent predicts in its place.
        parents = judges[1:] or _retired_parent(judges[0])
        predictors = [
            item_scores(judge).set_index("item")["score"].reindex(self.items.index)
            for judge in parents
        ]
        return self.with_verdicts(verdicts, predictors)

    def with_verdicts(
        self, verdicts: pd.DataFrame, predictors: list[pd.Series] | None = None
    ) -> Scores:
        """Arrange the ratings and these verdicts for the statistics, with their answers as numbers."""
        measurement, (rated, judged, *predicted) = self.scale.encode(
            self.people["score"], verdicts["score"], *(predictors or ())
        )
        scores = Scores.from_frames(
            self.items, self.people.assign(score=rated), verdicts.assign(score=judged), measurement
        )
        sampling = Sampling(
            drawable=self.items["drawable"].to_numpy(bool),
            drawn=self.items["drawn"].to_numpy(bool),
            skipped=self.items["skipped"].to_numpy(bool),
            alpha_share=self.looks.alpha_share,
            provisional=self.looks.waiting > 0,
            family_share=1 / max(len(self.whole.spec.measured_places), 1),
            turns=self.rubric.spec.unit == "turn",
        )
        return replace(
            scores, sampling=sampling, predictors=None if predictors is None else predicted
        )


def _retired_parent(judge: Judge) -> list[Judge]:
    same_rubric = judge.study.judges.filter(rubric=judge.rubric, tuned=False).exclude(
        definition=None
    )
    return [other for other in same_rubric.order_by("id") if other.spec.model == judge.spec.model][
        -1:
    ]


def rubric_named(study: Study, name: str | None) -> Rubric:
    return criterion_named(study, name)[0]


def criterion_named(
    study: Study, name: str | None, criterion: str | None = None
) -> tuple[Rubric, int]:
    """A rubric in use, and a criterion's place in it. `name` may be that of either."""
    rubrics = rubrics_in_use(study)
    if not rubrics:
        where = "with “Edit the design” on the site" if study.is_imported else "in its study file"
        raise FoilError(
            f"'{study.name}' has nothing to rate: it has no pairs, and no campaign or judge for single responses. "
            f"Give it pairs or a rubric {where}, or open a campaign."
        )
    every = [(whole, place, part) for whole in rubrics for place, part in enumerate(whole.parts)]
    # Unless a criterion is named, the first one that has figures is meant.
    every.sort(key=lambda place: not place[2].spec.scale.is_measured)
    named = [each for each in every if name in (None, each[0].spec.name, each[0].key)]
    named = named or [each for each in every if name in (each[2].key, *_names_of(each[2]))]
    if not named:
        cure = suggest(name or "", (rubric.spec.name for rubric in rubrics))
        raise FoilError(f"'{study.name}' does not use the rubric '{name}'. {cure}")
    if chosen := [each for each in named if criterion in (None, *_names_of(each[2]))]:
        return chosen[0][:2]
    cure = suggest(criterion or "", (part.spec.criterion_name for _, _, part in named))
    raise FoilError(f"There is no criterion '{criterion}'. {cure}")


def _names_of(part: Rubric) -> tuple[str, str]:
    return part.spec.criterion_name, f"{part.spec.name}.{part.spec.criterion_name}"


def every_criterion(study: Study) -> Iterator[StudyScores]:
    for rubric in rubrics_in_use(study):
        yield from (
            study_scores(study, rubric, place=place) for place in rubric.spec.measured_places
        )


def scores_of_judge(study: Study, judge: Judge) -> StudyScores:
    place = list(judge.whole_rubric.spec.by_name).index(judge.rubric.spec.criterion_name)
    return study_scores(study, judge.whole_rubric, place=place)


def clustered_items(study: Study, unit: str) -> pd.DataFrame:
    """The items that can be rated. Those of one `cluster` are not independent of each other."""
    ratable = Item.objects.ratable(study, unit).order_by("id")
    columns = {"key": "key", "condition": "first__condition_id", "cluster": "first__question__key"}
    items = frame_of(ratable, item="id", **columns).set_index("item")
    if has_fixed_prompts(study):
        items["cluster"] = _samples(ratable)
    elif clusters := study.clusters():
        items["cluster"] = items["cluster"].map(clusters)
    return items


def study_scores(
    study: Study, rubric: Rubric, variant: str | None = None, place: int = 0
) -> StudyScores:
    """`place` is the criterion's among the rubric's."""
    items, part = clustered_items(study, rubric.spec.unit), rubric.parts[place]
    order = list(study.design.factors.get(study.design.group or "", ()))
    items["group"] = items["condition"].map(study.group_by_condition())
    items = items.sort_values(
        "group", key=lambda groups: groups.map({g: i for i, g in enumerate(order)}), kind="stable"
    )
    campaigns = list(study.campaigns.filter(rubric=rubric))
    ratings = Rating.objects.counted().filter(rater__campaign__in=campaigns).order_by("id")
    people = scores_on(
        ratings, rubric.spec, place, item="item_id", rater="rater_id", of="rater__campaign"
    )
    people["variant"] = people["of"].map(
        {campaign.pk: campaign.text_variant for campaign in campaigns}
    )
    counts = {str(name): int(count) for name, count in people["variant"].value_counts().items()}
    variant = next(iter(counts), "") if variant is None else variant
    people["rater"] = people["rater"].map(first_places(campaigns))
    people = people[people["variant"] == variant]
    pooled = [campaign for campaign in campaigns if campaign.text_variant == variant]
    _add_sampling(items, people, pooled)
    judges = [judge for judge in active_judges(study) if judge.rubric.key == part.key]
    if audits_the_grader(rubric):
        judges.insert(0, Judge(study=study, name=GRADER, origin=Judge.Origin.GRADER, rubric=rubric))
        items["group"] = _personas(study, items)
    others = {name: count for name, count in counts.items() if name != variant}
    return StudyScores(
        part, items, judges, people, variant, others, looks_at(pooled), rubric, campaigns
    )


def has_fixed_prompts(study: Study) -> bool:
    """Too few open questions to stand for questions in general. What is found is then about these alone."""
    answers = study.questions.exclude(position=None).values_list("answer", flat=True)[
        :_MOST_FIXED_PROMPTS
    ]
    if (
        any(answers)
        or len(answers) == _MOST_FIXED_PROMPTS
        or (study.design.pairs and study.design.pairs.vary == SIDE)
    ):
        return False
    if len(answers) < MIN_RATED_QUESTIONS or not study.is_imported:
        return len(answers) < MIN_RATED_QUESTIONS
    # In an imported study, each condition may have prompts of its own.
    asked = study.trials.values("condition").annotate(count=Count("question", distinct=True))
    return not asked.filter(count__gte=MIN_RATED_QUESTIONS).exists()


def _samples(items: QuerySet[Item]) -> pd.Series:
    """Where the prompts are fixed, each try at one is a unit, and replies that repeat each other are one."""
    texts = items.annotate(a=_digest("first"), b=_digest("second"))
    about = {
        "question": "first__question__key",
        "condition": "first__condition_id",
        "repeat": "first__repeat",
    }
    frame = frame_of(texts, item="id", a="a", b="b", **about).set_index("item")
    first = frame.groupby(["question", "condition", "a", "b"], dropna=False)["repeat"].transform(
        "min"
    )
    return pd.Series(
        [content_key("sample", [q, int(n)]) for q, n in zip(frame["question"], first, strict=True)],
        frame.index,
        object,
    )


def _digest(side: str) -> MD5:
    return MD5(Coalesce(Cast(f"{side}__turns", TextField()), f"{side}__call__text"))


def _personas(study: Study, items: pd.DataFrame) -> pd.Series:
    factor = study.design.audited_factor
    return items["condition"].map(
        {pk: levels.get(factor) for pk, levels in study.conditions.values_list("id", "levels")}
    )


def scored_verdicts(judge: Judge, variant: str = "", *, prefix: bool = False) -> pd.DataFrame:
    """Where only some verdicts have an expected score, all are read by their stated one: methods never mix."""
    chosen = {"variant__startswith" if prefix else "variant": variant}
    verdicts = judge.verdicts.filter(state=Verdict.State.SCORED, **chosen)
    columns = {"item": "item_id", "variant": "variant", "order": "order"}
    if mixes_methods(judge):
        return frame_of(verdicts, **columns, score="stated")
    return scores_on(verdicts, judge.rubric.spec, 0, **columns)


def mixes_methods(judge: Judge) -> bool:
    if (
        not judge.definition
        or judge.spec.method != "probabilities"
        or not judge.rubric.spec.scale.tokens()
    ):
        return False
    return judge.verdicts.filter(state=Verdict.State.SCORED, method="text").exists()


def by_order(judge: Judge, verdicts: pd.DataFrame) -> pd.DataFrame:
    """One column per order. An item needs both, or its score would carry the judge's taste in positions."""
    samples = verdicts.groupby(["variant", "item", "order"])
    index = samples.size().index
    scale = judge.rubric.spec.scale
    scores = pd.Series(
        scale.combine(verdicts["score"], samples.ngroup().to_numpy(), len(index)), index
    )
    return scores.unstack("order").reindex(columns=list(judge.orders)).dropna()


def item_scores(judge: Judge, variant: str = "") -> pd.DataFrame:
    if judge.origin == Judge.Origin.GRADER:
        return grades_as_scores(judge)
    scores = judge.rubric.spec.scale.over_orders(by_order(judge, scored_verdicts(judge, variant)))
    return pd.DataFrame(
        {
            "item": scores.index.get_level_values("item"),
            "rater": judge.name,
            "score": scores.to_numpy(),
        }
    )


def reply_lengths(items: list[int]) -> pd.DataFrame:
    """By item, in characters: `a` and `b`, which is 0 for a single response."""
    sized = Item.objects.annotate(a=Length("first__call__text"), b=Length("second__call__text"))
    parts = [
        frame_of(sized.filter(id__in=some), item="id", a="a", b="b")
        for some in [*chunks(items, 900)] or [[]]
    ]
    lengths = pd.concat(parts).set_index("item").astype(float).fillna(0).reindex(items)
    talks = Item.objects.filter(
        Q(first__turns__isnull=False) | Q(second__turns__isnull=False)
    ).with_texts()
    for item in (item for some in chunks(items, 900) for item in talks.filter(id__in=some)):
        lengths.loc[item.pk] = [*(len(own_words(each)) for each in item.responses), 0][:2]
    return lengths


def first_places(campaigns: list[Campaign]) -> dict[int, int]:
    """Map each rater's id to that of the same person's first place in these campaigns."""
    first_by_person: dict[str | int, int] = {}
    raters = Rater.objects.filter(campaign__in=campaigns).order_by("id").values_list("id", "person")
    return {pk: first_by_person.setdefault(person or pk, pk) for pk, person in raters}


def _add_sampling(items: pd.DataFrame, people: pd.DataFrame, campaigns: list[Campaign]) -> None:
    stated = stated_chances(campaigns)
    sampled = frame_of(
        Sampled.objects.filter(campaign__in=[c for c in campaigns if not c.imported]),
        item="item_id",
    )
    drawn = items.index.isin(
        [*sampled["item"], *(item for item, chance in stated.items() if chance)]
    )
    items["probability"], items["drawable"], items["drawn"] = _chances(items, campaigns), True, True
    # Until a random sample is large enough to use, other ratings are all that there is to go by.
    rated = items.index.isin(people["item"])
    if items["cluster"][drawn & rated].nunique() >= MIN_RATED_QUESTIONS or (
        rated.any() and drawn[rated].all()
    ):
        items["drawn"] = drawn
        if any(stated.values()):
            items["drawable"] = ~items.index.isin(
                [item for item, chance in stated.items() if not chance]
            )
        else:
            items["drawable"] = items["probability"].notna()
    skips = Turn.objects.filter(rater__campaign__in=campaigns, state=Turn.State.SKIPPED)
    items["skipped"] = items.index.isin(frame_of(skips, item="item_id")["item"]) & ~rated


def _chances(items: pd.DataFrame, campaigns: list[Campaign]) -> pd.Series:
    """Each item's chance of being in any of the campaigns; NaN where nothing is known."""
    missed = pd.Series(1.0, index=items.index)
    for draw in (draw for campaign in campaigns for draw in campaign.draws):
        chance = items["group"].map(draw["chances"]).astype(float).fillna(0)
        missed *= 1 - chance * (items.index <= draw["last_item"])
    missed *= 1 - items.index.map(stated_chances(campaigns)).to_series(items.index).fillna(0)
    return (1 - missed).astype(float).where(missed < 1)
