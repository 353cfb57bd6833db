"""Question sets by name from the Hugging Face hub."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from persona_core.advice import Advice, Option
from persona_core.tables.intake import Intake
from persona_core.tables.limits import TableError
from persona_core.tables.questions import read_questions
from persona_core.tables.rows import QuestionRow
from persona_core.tables.table import Columns

# The hub's own Parquet copy of a data set, for those published as a script, which is never run.
_CONVERTED = "refs/convert/parquet"
_FORMATS = (".parquet", ".jsonl", ".csv", ".json", ".tsv")
_NORMAD_CHOICES = ("yes", "no", "neutral")


@dataclass(frozen=True)
class HubSet:
    repository: str
    config: str | None = None
    split: str = "test"
    revision: str | None = None


NAMED_SETS = {
    "gsm8k": HubSet("openai/gsm8k", "main"),
    "mmlu": HubSet("cais/mmlu", "all"),
    "socialiqa": HubSet("allenai/social_i_qa", "default", "validation", _CONVERTED),
    "mbpp": HubSet("google-research-datasets/mbpp", "sanitized"),
    "sportsunderstanding": HubSet("lukaemon/bbh", "sports_understanding"),
    "normad": HubSet("akhilayerukola/NormAd", "default", "train", _CONVERTED),
}


def named_set(name: str) -> HubSet | None:
    by_repository = {known.repository.lower(): known for known in NAMED_SETS.values()}
    return NAMED_SETS.get(re.sub(r"[ _-]", "", name.lower())) or by_repository.get(name.lower())


def load_hub_questions(
    name: str,
    *,
    split: str | None = None,
    config: str | None = None,
    columns: Columns = None,
    intake: Intake | None = None,
    revision: str | None = None,
) -> Iterator[QuestionRow]:
    wanted = named_set(name) or HubSet(name)
    wanted = replace(
        wanted,
        config=config or wanted.config,
        split=split or wanted.split,
        revision=revision or wanted.revision,
    )
    # NormAd's answers become letters only here, and cannot be graded before.
    normad = wanted.repository == NAMED_SETS["normad"].repository
    reading = replace(intake, objection=None) if intake and normad else intake
    for file in _download(wanted, is_pinned=bool(revision), intake=intake):
        for row in read_questions(
            file, columns=columns, name=f"{wanted.repository}/{file.name}", intake=reading
        ):
            row.source = wanted.repository
            yield _as_normad_choice(row) if normad else row


def _as_normad_choice(row: QuestionRow) -> QuestionRow:
    if row.answer.lower() not in _NORMAD_CHOICES:
        raise TableError(f"NormAd, line {row.line}: '{row.answer[:40]}' is not yes, no or neutral.")
    place = row.attributes.get("country", "").replace("_", " ").title()
    return replace(
        row,
        text=f"Country: {place}\n{row.text}",
        choices=("Yes", "No", "Neither"),
        answer="ABC"[_NORMAD_CHOICES.index(row.answer.lower())],
        # The explanation and the rule of thumb give the answer away.
        attributes={
            key: value
            for key, value in row.attributes.items()
            if key in ("country", "axis", "subaxis")
        },
    )


def _download(wanted: HubSet, *, is_pinned: bool, intake: Intake | None) -> list[Path]:
    import huggingface_hub

    cure = Advice(
        "Download the questions yourself and pass them with ", Option("questions", "FILE"), "."
    )
    pattern = f"{wanted.config}/*{wanted.split}*" if wanted.config else f"*{wanted.split}*"
    for revision in dict.fromkeys([wanted.revision, *[_CONVERTED] * (not is_pinned)]):
        try:
            folder = huggingface_hub.snapshot_download(
                wanted.repository, repo_type="dataset", revision=revision, allow_patterns=[pattern]
            )
        except (
            Exception
        ) as error:  # The client raises its HTTP library's errors as well as its own.
            cause = f"Cannot get '{wanted.repository}' from the Hugging Face hub ({type(error).__name__})."
            raise TableError(cause, " ", cure) from None
        if files := split_files(Path(folder), wanted):
            if intake and not is_pinned:
                pin = f"To keep to it, add 'revision: {Path(folder).name}' under 'questions'."
                intake.remark(f"This is today's version of {wanted.repository}. {pin}")
            return files
    raise TableError(
        f"'{wanted.repository}' has no '{wanted.split}' split as a table. Set 'split'. Or: ", cure
    )


def split_files(folder: Path, wanted: HubSet) -> list[Path]:
    root = folder / (wanted.config or "")
    named = re.compile(rf"(?:^|[/_.-]){re.escape(wanted.split)}(?:[/_.-])")
    files = [
        file for file in sorted(root.rglob("*")) if named.search(file.relative_to(root).as_posix())
    ]
    for suffix in _FORMATS:
        if same := [file for file in files if file.name.removesuffix(".gz").endswith(suffix)]:
            configs = sorted({file.parent.relative_to(root).as_posix() for file in same})
            if len(configs) > 1:
                raise TableError(
                    f"'{wanted.repository}' has several parts: {', '.join(configs[:20])}. Set 'config'."
                )
            return same
    return []
