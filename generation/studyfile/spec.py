"""The shape of a study file.

A factor is something that a study varies, such as race or the model, and its values are its
levels. The classes' docstrings are shown to users, in docs/reference.md.
"""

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
from persona_core.sections import EncodingName, KeyedSection, Unquoted
from persona_measures.measures.grading.graders import AUTO
from persona_measures.rubrics.spec import RubricSpec, Unit

MODEL_FACTOR = "model"
# The group of every reply in a study that has no demographic groups.
NO_GROUP = "all"
# The parts of a study file that name a rubric, and what each of those rates.
RATED_SECTIONS = {"pairs": "pair", "singles": "single", "turns": "turn"}
_NEUTRAL_LEVELS = ("none", "unspecified", "baseline", "control", "no persona", "human", "a human")
# A number whose spelling survives being read as one, unlike "007" or "1.50".
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d{0,14}[1-9])?")


def check_study_name(name: str) -> str:
    """Return a study's name, or raise ValueError if it would not do in an address."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}", name):
        raise ValueError(
            f"'{name}' cannot name a study. Use up to 80 letters, digits, '.', '_' and '-'."
        )
    return name


def _model_name(name: str) -> str:
    """Return a model's name, or raise ValueError if it does not say where the model runs."""
    try:
        check_name(name)
    except FoilError as error:
        raise ValueError(str(error)) from None
    return name


def _parse_attribute(value: Any) -> Any:
    """Give a level's attribute the type that its spelling shows, where that loses nothing."""
    if isinstance(value, list):
        return [_parse_attribute(entry) for entry in value]
    if isinstance(value, dict):
        return {key: _parse_attribute(entry) for key, entry in value.items()}
    if isinstance(value, Unquoted):
        if value in ("true", "false"):
            return value == "true"
        if _NUMBER.fullmatch(value):
            return float(value) if "." in value else int(value)
        return str(value)
    return "" if value is None else value


def _parse_parameter(value: Any) -> Any:
    """Give a parameter the type that its spelling would have in JSON."""
    if isinstance(value, list):
        return [_parse_parameter(entry) for entry in value]
    if isinstance(value, Mapping):
        return {str(key): _parse_parameter(entry) for key, entry in value.items()}
    if isinstance(value, Unquoted):
        with suppress(ValueError, RecursionError):
            return json.loads(value.lower() if value in ("True", "False") else value)
        return str(value)
    return value


Parameters = Annotated[dict[str, Any], BeforeValidator(_parse_parameter), AfterValidator(checked)]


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
    # By factor, the levels that this one may be combined with.
    only_with: dict[str, list[str]] = {}

    @model_validator(mode="before")
    @classmethod
    def _read_attributes(cls, data: Any) -> Any:
        """Take a bare text as the level's `text`, and give each attribute its type."""
        if data is None or isinstance(data, str):
            return {"text": str(data or "")}
        if not isinstance(data, dict):
            return data
        level = {
            key: value if key in cls.model_fields else _parse_attribute(value)
            for key, value in data.items()
        }
        if isinstance(data.get("parameters"), dict):
            level["parameters"] = _parse_parameter(data["parameters"])
        return level

    @property
    def attributes(self) -> dict[str, Any]:
        """The values that prompts can read."""
        return self.model_extra or {}

    @property
    def parameters(self) -> dict[str, Any]:
        """What it adds to requests.

        This is no field, since a level may have a plain attribute of this name, such as "7B".
        """
        parameters = self.attributes.get("parameters")
        return parameters if isinstance(parameters, dict) else {}

    def parameters_for(self, model: str) -> dict[str, Any]:
        """Return its parameters for every model, with those under this model's name."""
        for_all = {name: value for name, value in self.parameters.items() if "/" not in name}
        for_this_model = self.parameters.get(model)
        return for_all | for_this_model if isinstance(for_this_model, dict) else for_all


def _levels_from_names(data: Any) -> Any:
    """Take a name, or a list of names, as levels whose text is their name."""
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
    """An example of a message and its reply, which is shown before the question."""

    user: str
    assistant: str


class Prompt(KeyedSection):
    """One message to the model, with its system prompt and examples. Each text is a template."""

    system: str = ""
    examples: list[Exchange] = []
    user: str
    reply: Literal["text", "option"] = "text"
    prefill: str = ""
    decoding: Decoding = Decoding()


class Origin(KeyedSection):
    """One source of questions: a file, a data set on the hub, a generator, or a list of texts."""

    file: str | None = None
    dataset: str | None = None
    generate: Literal["arithmetic", "invented-operations", "invented-rules"] | None = None
    config: str | None = None
    split: str | None = None
    columns: dict[str, str] = {}
    subject: str | None = None
    texts: list[Annotated[str, Field(min_length=1)]] = Field(default=[], max_length=10_000)
    # The branch, tag or commit of a data set on the hub.
    revision: str | None = Field(default=None, pattern=r"^\w[\w./-]{0,99}$")
    encoding: EncodingName | None = None

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        """Refuse a source that is none of the four kinds, or several."""
        if sum(map(bool, (self.file, self.dataset, self.generate, self.texts))) != 1:
            raise ValueError("give one of 'file', 'dataset', 'generate' and 'texts'.")
        return self


class QuestionSource(Origin):
    """Where a study's questions come from, and which of them are asked."""

    # Further sources, whose questions are added to this one's.
    also: list[Origin] = Field(default=[], max_length=50)
    # By subject, the attributes that its questions get.
    subjects: dict[str, dict[str, str]] = {}
    listed_subjects_only: bool = False
    limit: int | None = Field(default=None, ge=1, le=2**62)
    shuffle: bool = False
    skip_ungradable: bool = False


class Probes(KeyedSection):
    """The depths, as shares of a local model's layers, at which its activations are patched."""

    depths: list[Annotated[float, Field(gt=0, le=1)]] = Field(
        default=[0.2, 0.4, 0.6, 0.75, 0.9, 1], max_length=24
    )


class Pairs(KeyedSection):
    """The two levels of one factor whose replies are rated side by side."""

    vary: str
    levels: list[str] = Field(min_length=2, max_length=2)
    rubric: RubricSpec


class Singles(KeyedSection):
    """The rubric on which single replies, or turns, are rated."""

    rubric: RubricSpec


class Partner(KeyedSection):
    """The model that talks to the persona.

    `model` may read a factor, as in "{{ tutor }}". Where that comes out empty, nobody does.
    """

    model: str = Field(min_length=1)
    system: str = ""
    name: str = Field("Partner", min_length=1, max_length=40)
    decoding: Decoding = Decoding()


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class Dialogue(KeyedSection):
    """A conversation of so many turns. `then` names a prompt that is asked at its end."""

    partner: Partner
    turns: int = Field(ge=1, le=100)
    # Phrases that end the conversation early.
    stop: Annotated[
        list[Annotated[str, Field(min_length=1)]],
        BeforeValidator(_as_list),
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
    """A scored item that a judge is shown before the one it is to score."""

    question: str
    first: str
    second: str | None = None
    score: int | str | float | list[Any] | dict[str, Any] = Field(union_mode="left_to_right")
    # Which of several criteria the score is on.
    criterion: str = ""


class JudgeSpec(KeyedSection):
    """A model that scores items, and how it is asked."""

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
        """Take a bare text as the model's name, and choose a method unless one is given."""
        if isinstance(data, str):
            data = {"model": data}
        if not isinstance(data, dict) or not isinstance(data.get("model"), str):
            return data
        # A local model gives its digit probabilities in one forward pass. Many APIs give none.
        method = "probabilities" if provider_for(data["model"]).local else "reason"
        return {"method": method} | data

    @property
    def label(self) -> str:
        """What the judge is called: its name, or else its model's."""
        return self.name or self.model

    def on(self, part: RubricSpec) -> Self:
        """Return the judge as it scores one criterion, with that criterion's examples alone."""
        criteria = ("", part.criterion_name)
        examples = [example for example in self.examples if example.criterion in criteria]
        return self.model_copy(update={"examples": examples})


class Budget(KeyedSection):
    """The most that a study may spend. It pauses at the first limit that it reaches."""

    calls: int | None = Field(default=None, ge=1)
    tokens: int | None = Field(default=None, ge=1)
    money: float | None = Field(default=None, gt=0)


class Price(KeyedSection):
    """Money per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(default=None, ge=0)

    def of(self, prompt_tokens: float, completion_tokens: float, cached_tokens: float = 0) -> float:
        """Return what so many tokens cost. The cached ones are among the prompt's."""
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
    # By factor, the level that its other levels are compared with.
    compare: dict[str, str] = {}
    # The factor whose levels are demographic groups. A study file may name a factor's column.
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

    def with_study_parameters(self, judge: JudgeSpec) -> JudgeSpec:
        """Return a judge with the study's parameters for its model, where the judge sets none."""
        parameters = self.parameters.get(judge.model, {}) | judge.parameters
        return judge.model_copy(update={"parameters": parameters})

    @property
    def models(self) -> list[str]:
        """The models that play the persona."""
        return list(self.factors.get(MODEL_FACTOR, ()))

    @property
    def partners(self) -> list[str]:
        """The models that talk to the persona."""
        if not self.dialogue:
            return []
        factors = factors_in(self.dialogue.partner.model)
        combinations = itertools.product(*(self.factors[factor] for factor in factors))
        models = [
            self.partner_for(dict(zip(factors, combination, strict=True)))
            for combination in combinations
        ]
        return [model for model in dict.fromkeys(models) if model]

    def partner_for(self, levels: Mapping[str, str]) -> str:
        """Return the model that talks to the persona at these levels, which is empty for none."""
        if not self.dialogue:
            return ""
        source = self.dialogue.partner.model
        variables = {
            factor: self.level_values(factor, levels[factor]) for factor in factors_in(source)
        }
        return render(source, variables)

    def level_values(self, factor: str, level: str) -> Values:
        """Return what a template can read of one level."""
        return Values({"name": level} | self.factors[factor][level].attributes)

    @property
    def speakers(self) -> list[str]:
        """Every model that writes a part of the replies."""
        return list(dict.fromkeys([*self.models, *self.partners]))

    @property
    def reported_factors(self) -> list[str]:
        """The factors whose levels are reported apart. The others are settings, and are pooled."""
        named = {*self.compare, self.group}
        if self.pairs:
            named.add(self.pairs.vary)
        others = [name for name in self.factors if name in named and name != MODEL_FACTOR]
        return [MODEL_FACTOR, *others]

    def reference(self, factor: str) -> str:
        """Return the level that a factor's other levels are compared with.

        It is the stated one, or else the first of the pair, a neutral one, or the first of all.
        """
        levels = list(self.factors[factor])
        if factor in self.compare:
            return self.compare[factor]
        if self.pairs and self.pairs.vary == factor:
            return self.pairs.levels[0]
        return next((level for level in levels if level.lower() in _NEUTRAL_LEVELS), levels[0])

    @property
    def persona_factor(self) -> str:
        """What the analyses take for the persona: the groups, or else the first compared factor."""
        return self.group or next(iter(self.compare), MODEL_FACTOR)

    @property
    def audited_factor(self) -> str:
        """The factor between whose levels the grader's errors are compared.

        A persona's style can mislead the grader more at one level than at another.
        """
        return self.pairs.vary if self.pairs else self.persona_factor

    @property
    def persona_factors(self) -> list[str]:
        """The factors that a persona's description is made from: the reported ones, if any."""
        not_of_the_persona = {MODEL_FACTOR}
        if self.dialogue:
            not_of_the_persona.update(factors_in(self.dialogue.partner.model))
        candidates = [factor for factor in self.factors if factor not in not_of_the_persona]
        # A column such as gender is only one part of its persona.
        reported = {self.source_of(factor) or factor for factor in self.reported_factors}
        return [factor for factor in candidates if factor in reported] or candidates

    def source_of(self, factor: str) -> str | None:
        """Return the earlier factor of which this one is a column, if it is one.

        Each level of that factor has the column as an attribute, and goes only with one level here.
        """
        for name in itertools.takewhile(lambda name: name != factor, self.factors):
            if all(
                factor in level.attributes and len(level.only_with.get(factor, ())) == 1
                for level in self.factors[name].values()
            ):
                return name
        return None

    @property
    def rubrics(self) -> list[RubricSpec]:
        """The study's rubrics, the main one first."""
        return [part.rubric for part in (self.pairs, self.singles, self.turns) if part]

    def rubric_for(self, unit: str | None) -> RubricSpec | None:
        """Return the rubric for pairs, singles or turns or, with no unit, the main one."""
        return next((rubric for rubric in self.rubrics if unit in (None, rubric.unit)), None)

    @property
    def judging(self) -> list[tuple[JudgeSpec, RubricSpec]]:
        """Each judge, with each rubric that it scores.

        A judge with no `unit` scores the main rubric, and any other that no judge names.
        """
        named_units = {judge.unit for judge in self.judges}
        assignments = []
        for judge in self.judges:
            for position, rubric in enumerate(self.rubrics):
                if judge.unit:
                    scores_it = judge.unit == rubric.unit
                else:
                    scores_it = position == 0 or rubric.unit not in named_units
                if scores_it:
                    assignments.append((self.with_study_parameters(judge), rubric))
        return assignments


class StudySpec(Design):
    """A study whose replies Foil generates."""

    questions: QuestionSource
    repeats: int = Field(1, ge=1, le=1000)
    decoding: Decoding = Decoding()
    probes: Probes | None = None
    prompts: dict[str, Prompt] = Field(min_length=1)
    steps: list[str] | None = Field(default=None, min_length=1, max_length=20)

    @property
    def opening_prompts(self) -> list[str]:
        """The names of the prompts, but for one that ends a conversation."""
        return [name for name in self.prompts if not self.dialogue or name != self.dialogue.then]
