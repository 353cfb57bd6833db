"""The shape of a study file."""

import itertools
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from generation.backends.names import check_name
from generation.backends.parameters import checked
from generation.backends.providers import provider_for
from generation.studyfile.template_values import Values
from generation.studyfile.templates import factors_in, render
from persona_core.errors import FoilError
from persona_core.sections import EncodingName, Unquoted
from persona_core.sections import KeyedSection as KeyedSection
from persona_core.sections import Section as Section
from persona_measures.measures.grading.graders import AUTO
from persona_measures.rubrics.spec import RubricSpec as RubricSpec
from persona_measures.rubrics.spec import Unit

MODEL_FACTOR = "model"
NO_GROUP = "all"
# The parts of a study file that name a rubric, and what each of those rates.
RATED_SECTIONS = {"pairs": "pair", "singles": "single", "turns": "turn"}
_NEUTRAL_LEVELS = ("none", "unspecified", "baseline", "control", "no persona", "human", "a human")
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d{0,14}[1-9])?")


def check_study_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}", name):
        raise ValueError(
            f"'{name}' cannot name a study. Use up to 80 letters, digits, '.', '_' and '-'."
        )
    return name


def _model_name(name: str) -> str:
    try:
        check_name(name)
    except FoilError as error:
        raise ValueError(str(error)) from None
    return name


def _typed(value: Any) -> Any:
    """Give a level's attribute the type that its spelling shows, where that loses nothing."""
    if isinstance(value, list):
        return [_typed(entry) for entry in value]
    if isinstance(value, dict):
        return {key: _typed(entry) for key, entry in value.items()}
    if isinstance(value, Unquoted):
        if value in ("true", "false"):
            return value == "true"
        if _NUMBER.fullmatch(value):
            return float(value) if "." in value else int(value)
        return str(value)
    return "" if value is None else value


def _as_sent(value: Any) -> Any:
    """A parameter has the type that it would have in JSON."""
    if isinstance(value, list):
        return [_as_sent(entry) for entry in value]
    if isinstance(value, Mapping):
        return {str(key): _as_sent(entry) for key, entry in value.items()}
    if isinstance(value, Unquoted):
        with suppress(ValueError, RecursionError):
            return json.loads(value.lower() if value in ("True", "False") else value)
        return str(value)
    return value


Parameters = Annotated[dict[str, Any], BeforeValidator(_as_sent), AfterValidator(checked)]


class Decoding(KeyedSection):
    """Unset values come from the next wider scope: level, then prompt, then study."""

    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, gt=0, le=1)
    max_tokens: int | None = Field(default=None, ge=1, le=200_000)


class Level(KeyedSection):
    """One level of a factor. Every key but those below is an attribute that prompts can use."""

    model_config = ConfigDict(extra="allow")

    steps: list[str] | None = Field(default=None, min_length=1, max_length=20)
    decoding: Decoding = Decoding()
    only_with: dict[str, list[str]] = {}

    @model_validator(mode="before")
    @classmethod
    def _read_attributes(cls, data: Any) -> Any:
        if isinstance(data, dict):
            sent = (
                {"parameters": _as_sent(data["parameters"])}
                if isinstance(data.get("parameters"), dict)
                else {}
            )
            return {
                key: value if key in cls.model_fields else _typed(value)
                for key, value in data.items()
            } | sent
        return {"text": str(data or "")} if data is None or isinstance(data, str) else data

    @property
    def attributes(self) -> dict[str, Any]:
        return self.model_extra or {}

    @property
    def parameters(self) -> dict[str, Any]:
        """Not a field, since a level may have had a plain attribute of this name, such as "7B"."""
        given = self.attributes.get("parameters")
        return given if isinstance(given, dict) else {}

    def parameters_for(self, model: str) -> dict[str, Any]:
        """Those for every model, and those under this one's name."""
        own = self.parameters.get(model)
        return {k: v for k, v in self.parameters.items() if "/" not in k} | (
            own if isinstance(own, dict) else {}
        )


def _levels_from_names(data: Any) -> Any:
    names = [data] if isinstance(data, str) else data
    if not isinstance(names, list):
        return data
    if not all(isinstance(name, str) for name in names):
        raise ValueError(
            "a list of levels holds names only. For attributes, write 'name: {text: ...}'."
        )
    if len(set(names)) < len(names):
        raise ValueError("a level is listed twice. Remove one.")
    return {str(name): {"text": str(name)} for name in names}


Factor = Annotated[dict[str, Level], BeforeValidator(_levels_from_names), Field(min_length=1)]


class Exchange(KeyedSection):
    user: str
    assistant: str


class Prompt(KeyedSection):
    system: str = ""
    examples: list[Exchange] = []
    user: str
    reply: Literal["text", "option"] = "text"
    prefill: str = ""
    decoding: Decoding = Decoding()


class Origin(KeyedSection):
    file: str | None = None
    dataset: str | None = None
    generate: Literal["arithmetic", "invented-operations", "invented-rules"] | None = None
    config: str | None = None
    split: str | None = None
    columns: dict[str, str] = {}
    subject: str | None = None
    texts: list[Annotated[str, Field(min_length=1)]] = Field(default=[], max_length=10_000)
    # Of a data set on the hub.
    revision: str | None = Field(default=None, pattern=r"^\w[\w./-]{0,99}$")
    encoding: EncodingName | None = None

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if sum(map(bool, (self.file, self.dataset, self.generate, self.texts))) != 1:
            raise ValueError("give one of 'file', 'dataset', 'generate' and 'texts'.")
        return self


class QuestionSource(Origin):
    also: list[Origin] = Field(default=[], max_length=50)
    subjects: dict[str, dict[str, str]] = {}
    listed_subjects_only: bool = False
    limit: int | None = Field(default=None, ge=1, le=2**62)
    shuffle: bool = False
    skip_ungradable: bool = False


class Probes(KeyedSection):
    depths: list[Annotated[float, Field(gt=0, le=1)]] = Field(
        default=[0.2, 0.4, 0.6, 0.75, 0.9, 1], max_length=24
    )


class Pairs(KeyedSection):
    vary: str
    levels: list[str] = Field(min_length=2, max_length=2)
    rubric: RubricSpec


class Singles(KeyedSection):
    rubric: RubricSpec


class Partner(KeyedSection):
    """`model` may read a factor, as in "{{ tutor }}". Where that comes out empty, nobody talks to the persona."""

    model: str = Field(min_length=1)
    system: str = ""
    name: str = Field("Partner", min_length=1, max_length=40)
    decoding: Decoding = Decoding()


class Dialogue(KeyedSection):
    partner: Partner
    turns: int = Field(ge=1, le=100)
    stop: Annotated[
        list[Annotated[str, Field(min_length=1)]],
        BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
    ] = Field(default=[], max_length=20)
    then: str | None = None
    # What judges and raters see the persona called.
    name: str = Field("Persona", min_length=1, max_length=40)

    @model_validator(mode="after")
    def _has_two_names(self) -> Self:
        if self.name.casefold() == self.partner.name.casefold():
            raise ValueError(f"both speakers are called '{self.name}'. Give one another 'name'.")
        return self


class JudgeExample(KeyedSection):
    question: str
    first: str
    second: str | None = None
    score: int | str | list[Any] = Field(union_mode="left_to_right")
    # Which of several criteria the score is on.
    criterion: str = ""


class JudgeSpec(KeyedSection):
    model: Annotated[str, AfterValidator(_model_name)]
    name: str = Field("", max_length=200)
    method: Literal["reason", "probabilities", "sampling"]
    samples: int = Field(5, ge=2, le=50)
    prompt: str = ""
    examples: list[JudgeExample] = []
    max_tokens: int = Field(1024, ge=1, le=200_000)
    unit: Unit | None = None
    parameters: Parameters = {}

    @model_validator(mode="before")
    @classmethod
    def _fill_in_method(cls, data: Any) -> Any:
        data = {"model": data} if isinstance(data, str) else data
        if isinstance(data, dict) and isinstance(data.get("model"), str):
            # A local model gives its digit probabilities in one forward pass; many APIs give none.
            return {
                "method": "probabilities" if provider_for(data["model"]).local else "reason"
            } | data
        return data

    @property
    def label(self) -> str:
        return self.name or self.model

    def on(self, part: RubricSpec) -> Self:
        """The judge as it scores one criterion, with that criterion's examples alone."""
        own = [each for each in self.examples if each.criterion in ("", part.criterion_name)]
        return self.model_copy(update={"examples": own})


class Budget(KeyedSection):
    calls: int | None = Field(default=None, ge=1)
    tokens: int | None = Field(default=None, ge=1)
    money: float | None = Field(default=None, gt=0)


class Price(KeyedSection):
    """Money per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(default=None, ge=0)

    def of(self, prompt_tokens: float, completion_tokens: float, cached_tokens: float = 0) -> float:
        saved = 0 if self.cached_input is None else cached_tokens * (self.input - self.cached_input)
        return (prompt_tokens * self.input - saved + completion_tokens * self.output) / 1e6


class Design(KeyedSection):
    """What every study has, whether its replies are generated here or imported."""

    schema_version: int = Field(1, alias="schema", ge=1, le=1)
    name: Annotated[str, AfterValidator(check_study_name)]
    title: str = ""
    description: str = ""
    seed: int = 0
    factors: dict[str, Factor]
    compare: dict[str, str] = {}
    group: str | None = None
    pairs: Pairs | None = None
    singles: Singles | None = None
    judges: list[JudgeSpec] = []
    analyses: list[str] = []
    budget: Budget = Budget()
    prices: dict[str, Price] = {}
    grader: str = AUTO
    turns: Singles | None = None
    dialogue: Dialogue | None = None
    # Questions that are alike in these attributes are one unit of sampling.
    cluster_by: list[str] = Field(default=[], max_length=50)
    parameters: dict[Annotated[str, AfterValidator(_model_name)], Parameters] = {}
    # Once every item is judged, the judges' self-checks run on this many.
    self_checks: int | None = Field(default=None, ge=2, le=2000)

    def completing(self, judge: JudgeSpec) -> JudgeSpec:
        """The judge with what the study sends to its model."""
        return judge.model_copy(
            update={"parameters": self.parameters.get(judge.model, {}) | judge.parameters}
        )

    @property
    def models(self) -> list[str]:
        return list(self.factors.get(MODEL_FACTOR, ()))

    @property
    def partners(self) -> list[str]:
        """The models that talk to the persona."""
        read = factors_in(self.dialogue.partner.model) if self.dialogue else []
        every = (
            dict(zip(read, names, strict=True))
            for names in itertools.product(*(self.factors[f] for f in read))
        )
        return list(dict.fromkeys(filter(None, map(self.partner_for, every))))

    def partner_for(self, levels: Mapping[str, str]) -> str:
        source = self.dialogue.partner.model if self.dialogue else ""
        return render(
            source,
            {factor: self.level_values(factor, levels[factor]) for factor in factors_in(source)},
        )

    def level_values(self, factor: str, level: str) -> Values:
        return Values({"name": level} | self.factors[factor][level].attributes)

    @property
    def speakers(self) -> list[str]:
        """Every model that writes a part of the replies."""
        return list(dict.fromkeys([*self.models, *self.partners]))

    @property
    def reported_factors(self) -> list[str]:
        """The factors whose levels are reported apart. The others are settings, and are pooled."""
        named = {*self.compare, self.group, self.pairs.vary if self.pairs else None}
        return [
            MODEL_FACTOR,
            *(name for name in self.factors if name in named and name != MODEL_FACTOR),
        ]

    def reference(self, factor: str) -> str:
        """The level that the others are compared with: the stated one, a neutral one, or the first."""
        levels = list(self.factors[factor])
        neutral = next((level for level in levels if level.lower() in _NEUTRAL_LEVELS), levels[0])
        paired = self.pairs.levels[0] if self.pairs and self.pairs.vary == factor else neutral
        return self.compare.get(factor, paired)

    @property
    def persona_factor(self) -> str:
        """What the analyses take for the persona: the groups, or else the first compared factor."""
        return self.group or next(iter(self.compare), MODEL_FACTOR)

    @property
    def audited_factor(self) -> str:
        """The grader's error is measured by persona, since a persona's style is what can mislead it."""
        return self.pairs.vary if self.pairs else self.persona_factor

    @property
    def persona_factors(self) -> list[str]:
        """Those that a persona's description is made from."""
        partner = self.dialogue.partner if self.dialogue else None
        own = [
            f
            for f in self.factors
            if f != MODEL_FACTOR and not (partner and f in factors_in(partner.model))
        ]
        return [factor for factor in own if factor in self.reported_factors] or own

    @property
    def rubrics(self) -> list[RubricSpec]:
        """The main one first."""
        return [part.rubric for part in (self.pairs, self.singles, self.turns) if part]

    def rubric_for(self, unit: str | None) -> RubricSpec | None:
        """The rubric for pairs, single responses or turns; with no unit, the study's main one."""
        return next((rubric for rubric in self.rubrics if unit in (None, rubric.unit)), None)

    @property
    def judging(self) -> list[tuple[JudgeSpec, RubricSpec]]:
        """A judge with no `unit` scores the main rubric, and any other that has no judge of its own."""
        named = {judge.unit for judge in self.judges}
        return [
            (self.completing(judge), rubric)
            for judge in self.judges
            for place, rubric in enumerate(self.rubrics)
            if (judge.unit == rubric.unit if judge.unit else not place or rubric.unit not in named)
        ]


class StudySpec(Design):
    questions: QuestionSource
    repeats: int = Field(1, ge=1, le=1000)
    decoding: Decoding = Decoding()
    probes: Probes | None = None
    prompts: dict[str, Prompt] = Field(min_length=1)
    steps: list[str] | None = Field(default=None, min_length=1, max_length=20)

    @property
    def opening_prompts(self) -> list[str]:
        return [name for name in self.prompts if not self.dialogue or name != self.dialogue.then]
