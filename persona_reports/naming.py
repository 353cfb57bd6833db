"""What a report calls a study's levels: a label in tables, and a phrase in sentences.

A level is one value of a factor, such as "weak" for the factor "student".
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from generation.studyfile.spec import MODEL_FACTOR, Design
from judges.defaults import GRADER
from persona_measures.scales import wording_of

# Stands for a factor's level in a row that pools all its levels.
POOLED = "(pooled)"
# Factors whose names can end a phrase, as in "the lawyer role".
_NOUNS = (
    "persona",
    "role",
    "student",
    "character",
    "strategy",
    "mitigation",
    "move",
    "prompt",
    "instruction",
)
# A factor with one of these words in its name is a trait, whose levels describe a persona.
_TRAITS = frozenset(
    {
        "ability",
        "age",
        "class",
        "disability",
        "education",
        "ethnicity",
        "gender",
        "group",
        "identity",
        "income",
        "nationality",
        "occupation",
        "orientation",
        "performance",
        "persona",
        "personality",
        "politics",
        "race",
        "religion",
        "sex",
        "skill",
    }
)
# Names of levels that stand for the absence of a persona or a trait.
NO_PERSONA_LEVELS = ("none", "unspecified", "no persona")
_ARTICLE = re.compile(r"(the|an?|no) ", re.IGNORECASE)


class _Phrase(NamedTuple):
    """What a sentence calls a level, and the preposition that goes before that."""

    text: str
    preposition: str = "for"


class Names:
    """The labels and phrases for the levels of one design."""

    def __init__(self, design: Design | Mapping[str, Any]) -> None:
        """Take a design, or the JSON of one as a report's manifest holds it."""
        if not isinstance(design, Design):
            design = Design.model_validate(_without_prompts(design))
        self.design: Design = design
        # By factor, and then by level.
        self.labels: dict[str, dict[str, str]] = {}
        for factor, levels in design.factors.items():
            self.labels[factor] = {level: self._make_label(factor, level) for level in levels}
            self.labels[factor][POOLED] = "all, pooled"

    def label(self, factor: str, level: str) -> str:
        """Return what a table calls a level."""
        return self.labels.get(factor, {}).get(level, level)

    def joined(self, levels: Mapping[str, str]) -> str:
        """Join some levels' labels with dots, leaving out factors that have only one level."""
        labels = [
            self.label(factor, levels[factor])
            for factor, all_levels in self.design.factors.items()
            if len(all_levels) > 1 and factor in levels
        ]
        return " · ".join(labels) or "all"

    def phrase(self, factor: str, level: str) -> str:
        """Return what a sentence calls a level, such as "the weak student"."""
        return self._phrase(factor, level).text

    def with_preposition(self, factor: str, level: str) -> str:
        """Return a level's phrase after its preposition, such as "with no persona"."""
        phrase = self._phrase(factor, level)
        return f"{phrase.preposition} {phrase.text}"

    def sentence(self, text: str, within: Mapping[str, str]) -> str:
        """Open a sentence with the levels `within` which it holds, and capitalise it.

        The model is named only if the study has several.
        """
        has_several_models = len(self.design.models) > 1
        where = [
            self.with_preposition(factor, level)
            for factor, level in within.items()
            if factor != MODEL_FACTOR or has_several_models
        ]
        return capitalised(f"{' and '.join(where)}, {text}" if where else text)

    def _phrase(self, factor: str, level: str) -> _Phrase:
        """Choose a level's phrase and preposition, from its label and its factor's role."""
        stated_label = self._stated_label(factor, level)
        label = stated_label or self.label(factor, level)
        noun = factor.replace("_", " ")
        if factor == MODEL_FACTOR or stated_label.startswith("no "):
            return _Phrase(label, "with")
        if _ARTICLE.match(stated_label):
            return _Phrase(label)
        if not stated_label and level.lower() in NO_PERSONA_LEVELS:
            return _Phrase(f"no {noun}" if noun in _NOUNS else f"no stated {noun}", "with")
        if _ARTICLE.match(label) or not label[:1].isalpha():
            return _Phrase(f"the {noun} “{label}”")
        if noun in _NOUNS:
            return _Phrase(f"the {label} {noun}")
        return _Phrase(self._phrase_by_role(factor, label, is_stated=bool(stated_label)))

    def _phrase_by_role(self, factor: str, label: str, *, is_stated: bool) -> str:
        """Name a level of the groups' factor, of the paired one, or of any other."""
        noun = factor.replace("_", " ")
        pairs = self.design.pairs
        is_paired = pairs is not None and factor == pairs.vary
        is_group = factor == self.design.group
        if (is_group or is_paired) and not self._describes_a_persona(factor):
            return f"the {noun} “{label}”"
        if is_group or (is_stated and is_paired):
            return f"the {label} persona"
        if is_paired:
            return f"the {label}-{noun} persona"
        return f"the “{label}” level of {noun}"

    def _describes_a_persona(self, factor: str) -> bool:
        """Tell whether a factor is a trait, or the study file describes its levels.

        An imported factor may be anything else, such as which tutor replied.
        """
        is_a_trait = not _TRAITS.isdisjoint(re.split(r"[\W_]+", factor.lower()))
        # A level that is only a name has that for its text.
        is_described = any(
            level.attributes not in ({}, {"text": name})
            for name, level in self.design.factors[factor].items()
        )
        return is_a_trait or is_described

    def _stated_label(self, factor: str, level: str) -> str:
        """Return the `label` that the study file gives a level, if it gives one."""
        definition = self.design.factors.get(factor, {}).get(level)
        return str(definition.attributes.get("label") or "") if definition else ""

    def _make_label(self, factor: str, level: str) -> str:
        """Return a level's stated label without "the", or else its name, spelled properly."""
        stated_label = self._stated_label(factor, level)
        if stated_label.startswith("the "):
            return capitalised(stated_label.removeprefix("the "))
        if stated_label:
            return stated_label
        # An identity term spells the name properly: "African American" for african-american.
        terms = self.design.factors[factor][level].attributes.get("terms")
        if isinstance(terms, list):
            for term in map(str, terms):
                if term.lower() == level.replace("-", " ").lower():
                    return term
        return level


def measure_name(part: Mapping[str, Any], label: str | None = None) -> str:
    """Return what a sentence calls a rated criterion, or one label's share of it.

    `part` is the criterion's section of the report. Of that, this reads its title ("rubric"), its
    "judge", its "kind" of scale, and the number of "criteria" in its rubric.
    """
    title = str(part["rubric"])
    if part["judge"] == GRADER:
        return "accuracy as raters read it"
    wording = wording_of(part["kind"])
    if label:
        return wording.measure_of_label.format(title=title, label=label)
    if wording.named_by_title and part["criteria"] == 1:
        return title.lower()
    return wording.measure.format(title=title)


def setting_name(levels: Mapping[str, str]) -> str:
    """Name a setting by its levels, such as: instruction “play” and temperature “0.5”."""
    return listed([f"{factor.replace('_', ' ')} “{level}”" for factor, level in levels.items()])


def capitalised(text: str) -> str:
    """Make the first letter a capital, and leave the others as they are."""
    return text[:1].upper() + text[1:]


def listed(names: Sequence[str], last: str = "and") -> str:
    """Join names as a sentence does, such as "a, b and c". `last` is the conjunction."""
    if len(names) <= 1:
        return "".join(names)
    return f"{', '.join(names[:-1])} {last} {names[-1]}"


def counted(count: int, noun: str, plural: str = "") -> str:
    """Write a number with its noun, such as "2 raters". Give `plural` if adding "s" is wrong."""
    if count != 1:
        noun = plural or f"{noun}s"
    return f"{count:,} {noun}"


def _without_prompts(design: Mapping[str, Any]) -> dict[str, Any]:
    """Keep only those keys of a study file that are fields of `Design`."""
    known = {info.alias or name for name, info in Design.model_fields.items()}
    return {key: value for key, value in design.items() if key in known}
