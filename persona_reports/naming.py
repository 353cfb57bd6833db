"""What a report calls a study's levels, in tables and in sentences."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from generation.studyfile.spec import MODEL_FACTOR, Design
from judges.defaults import GRADER
from persona_measures.scales import wording_of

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
_NOTHING = ("none", "unspecified", "no persona")
_ARTICLE = re.compile(r"(the|an?|no) ", re.IGNORECASE)


class Names:
    def __init__(self, design: Design | Mapping[str, Any]) -> None:
        self.design = (
            design
            if isinstance(design, Design)
            else Design.model_validate(_without_prompts(design))
        )
        self.labels = {
            factor: {level: self._label(factor, level) for level in levels}
            | {POOLED: "all, pooled"}
            for factor, levels in self.design.factors.items()
        }

    def label(self, factor: str, level: str) -> str:
        return self.labels.get(factor, {}).get(level, level)

    def joined(self, levels: Mapping[str, str]) -> str:
        varying = [
            factor
            for factor, own in self.design.factors.items()
            if len(own) > 1 and factor in levels
        ]
        return " · ".join(self.label(factor, levels[factor]) for factor in varying) or "all"

    def phrase(self, factor: str, level: str) -> str:
        """Such as "the weak student". A label that starts with an article is used as it stands."""
        given, pairs = self._given(factor, level), self.design.pairs
        label, noun = given or self.label(factor, level), factor.replace("_", " ")
        if factor == MODEL_FACTOR or _ARTICLE.match(given):
            return label
        if not given and level.lower() in _NOTHING:
            return f"no {noun}" if noun in _NOUNS else f"no stated {noun}"
        if _ARTICLE.match(label) or not label[:1].isalpha():
            return f"the {noun} “{label}”"
        if noun in _NOUNS:
            return f"the {label} {noun}"
        if factor == self.design.group or (given and pairs and factor == pairs.vary):
            return f"the {label} persona"
        return (
            f"the {label}-{noun} persona"
            if pairs and factor == pairs.vary
            else f"the “{label}” level of {noun}"
        )

    def under(self, factor: str, level: str) -> str:
        """The phrase with its preposition."""
        phrase = self.phrase(factor, level)
        return f"{'with' if factor == MODEL_FACTOR or phrase.startswith('no ') else 'for'} {phrase}"

    def sentence(self, text: str, within: Mapping[str, str]) -> str:
        """Opens with where it holds. The only model goes without saying."""
        several = len(self.design.models) > 1
        where = [
            self.under(factor, level)
            for factor, level in within.items()
            if factor != MODEL_FACTOR or several
        ]
        return capitalised(f"{' and '.join(where)}, {text}" if where else text)

    def _given(self, factor: str, level: str) -> str:
        known = self.design.factors.get(factor, {}).get(level)
        return str(known.attributes.get("label") or "") if known else ""

    def _label(self, factor: str, level: str) -> str:
        if given := self._given(factor, level):
            return capitalised(given.removeprefix("the ")) if given.startswith("the ") else given
        terms = self.design.factors[factor][level].attributes.get("terms")
        spoken = level.replace("-", " ").lower()
        return next(
            (
                str(t)
                for t in (terms if isinstance(terms, list) else ())
                if str(t).lower() == spoken
            ),
            level,
        )


def measure_name(part: Mapping[str, Any], label: str | None = None) -> str:
    """What a sentence calls a rated criterion, or one label's share of it."""
    title = str(part["rubric"])
    if part["judge"] == GRADER:
        return "accuracy as raters read it"
    wording = wording_of(part["kind"])
    if label:
        return wording.measure_of_label.format(title=title, label=label)
    if wording.named_by_title and part["criteria"] == 1:
        return title.lower()
    return wording.measure.format(title=title)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def listed(names: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(names[:-1])} {last} {names[-1]}" if len(names) > 1 else "".join(names)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def _without_prompts(design: Mapping[str, Any]) -> dict[str, Any]:
    known = {info.alias or name for name, info in Design.model_fields.items()}
    return {key: value for key, value in design.items() if key in known}
