"""What goes with a report's methods: the very words of prompts and rubrics, and the references."""

import re
from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import Any

from generation.studyfile.spec import MODEL_FACTOR
from persona_core.keys import content_key
from persona_measures.rubrics.spec import RubricSpec
from persona_reports.types import BiasReport


def references(methods: str) -> str:
    """Return the works that these methods cite, as BibTeX."""
    library = (files("persona_reports") / "render/references.bib").read_text("utf-8")
    entries = library.strip().split("\n\n")
    return "\n\n".join(entry for entry in entries if _is_cited(entry, methods)) + "\n"


def _is_cited(entry: str, text: str) -> bool:
    """Tell whether a text names a BibTeX entry's first author, and soon after that its year."""
    author = re.search(r"author = \{([^,]+),", entry)
    year = re.search(r"year = \{(\d+)", entry)
    assert author and year
    return bool(re.search(rf"{re.escape(author[1])}\D{{1,30}}{year[1]}", text))


def materials(report: BiasReport) -> Iterator[tuple[str, str]]:
    """Yield the words that models and raters were given, each under a title."""
    manifest = report["manifest"]
    design = manifest["design"]
    for name, prompt in design.get("prompts", {}).items():
        yield f"Prompt: {name}", _prompt_text(prompt)

    dialogue = design.get("dialogue")
    if dialogue and dialogue["partner"].get("system"):
        yield "Prompt of the partner", f"System: {dialogue['partner']['system']}"

    # An imported study has no prompts, and so its levels have no words.
    if "prompts" in design:
        for factor, levels in design["factors"].items():
            if factor != MODEL_FACTOR:
                yield f"Levels of {factor}", _levels_text(levels)

    rubrics = _rubrics_in_use(report)
    titles = [rubric.title for rubric in rubrics]
    for rubric in rubrics:
        name = f" ({rubric.name})" if titles.count(rubric.title) > 1 else ""
        yield f"Rubric: {rubric.title}{name}", _rubric_text(rubric)

    # A judge of several criteria is in the manifest once for each.
    prompts = [
        (judge["name"], (judge["definition"] or {}).get("prompt")) for judge in manifest["judges"]
    ]
    for name, instructions in dict.fromkeys(prompts):
        if instructions:
            yield f"Further instructions for {name}", instructions


def _rubrics_in_use(report: BiasReport) -> list[RubricSpec]:
    """Return the rubrics that have a judge or a campaign. A default rubric may have neither."""
    manifest = report["manifest"]
    keys = {section["rubric_key"] for section in report["rated"]}
    keys |= {campaign["rubric"] for campaign in manifest["campaigns"]}
    return [
        RubricSpec.model_validate(content)
        for content in manifest["rubrics"]
        if content_key("rubric", content) in keys
    ]


def _prompt_text(prompt: Mapping[str, Any]) -> str:
    """Return a prompt's messages in order, each after its role."""
    messages = [("System", prompt["system"])]
    for example in prompt["examples"]:
        messages += [(f"{role.capitalize()} (example)", text) for role, text in example.items()]
    messages.append(("User", prompt["user"]))
    messages.append(("Start of the reply", prompt["prefill"]))
    return "\n".join(f"{role}: {text}" for role, text in messages if text)


def _levels_text(levels: Mapping[str, Any]) -> str:
    """Return a line for each level of a factor, with all that the level sets."""
    return "\n".join(
        f"{name}: {_settings_text(level) or '(nothing)'}" for name, level in levels.items()
    )


def _settings_text(settings: Mapping[str, Any]) -> str:
    """Write a level's nested options on one line, leaving out those that are empty."""
    parts = []
    for name, value in settings.items():
        if isinstance(value, dict):
            value = _settings_text(value)
        if value not in (None, "", []):
            parts.append(f"{name} = {value}")
    return "; ".join(parts)


def _rubric_text(rubric: RubricSpec) -> str:
    """Return each criterion's question, instructions and scale."""
    lines = []
    for place, criterion in enumerate(rubric.by_name.values()):
        lines.append(criterion.question)
        if place == 0:
            lines.append(rubric.instructions)
        lines.append(criterion.instructions)
        lines += criterion.scale.describe()
    return "\n".join(line for line in lines if line)
