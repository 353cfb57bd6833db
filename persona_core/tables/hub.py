"""Question sets by name from the Hugging Face hub."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from persona_core.advice import Advice, Option, Place
from persona_core.tables.intake import Intake
from persona_core.tables.limits import TableError
from persona_core.tables.questions import read_questions
from persona_core.tables.rows import QuestionRow
from persona_core.tables.table import Columns

# The hub's Parquet copy of a data set, for those published as a script, which is never run.
_PARQUET_REVISION = "refs/convert/parquet"
_FORMATS = (".parquet", ".jsonl", ".csv", ".json", ".tsv")
_NORMAD_CHOICES = ("yes", "no", "neutral")


@dataclass(frozen=True)
class HubSet:
    """Where on the hub a set of questions is."""

    repository: str
    config: str | None = None
    split: str = "test"
    revision: str | None = None


NAMED_SETS = {
    "gsm8k": HubSet("openai/gsm8k", "main"),
    "mmlu": HubSet("cais/mmlu", "all"),
    "socialiqa": HubSet("allenai/social_i_qa", "default", "validation", _PARQUET_REVISION),
    "mbpp": HubSet("google-research-datasets/mbpp", "sanitized"),
    "sportsunderstanding": HubSet("lukaemon/bbh", "sports_understanding"),
    "normad": HubSet("akhilayerukola/NormAd", "default", "train", _PARQUET_REVISION),
}


def named_set(name: str) -> HubSet | None:
    """Return the well-known set that has this short name or repository, if there is one."""
    by_repository = {known.repository.lower(): known for known in NAMED_SETS.values()}
    short_name = re.sub(r"[ _-]", "", name.lower())
    return NAMED_SETS.get(short_name) or by_repository.get(name.lower())


def load_hub_questions(
    name: str,
    *,
    split: str | None = None,
    config: str | None = None,
    columns: Columns = None,
    intake: Intake | None = None,
    revision: str | None = None,
) -> Iterator[QuestionRow]:
    """Download a set by its short name or its repository, and yield its questions.

    `columns` maps Foil's columns to the set's. `intake` has the other options for reading, and is
    told what was assumed.
    """
    wanted = named_set(name) or HubSet(name)
    wanted = replace(
        wanted,
        config=config or wanted.config,
        split=split or wanted.split,
        revision=revision or wanted.revision,
    )
    # NormAd's answers become letters only here, and cannot be graded before.
    is_normad = wanted.repository == NAMED_SETS["normad"].repository
    reading = replace(intake, objection=None) if intake and is_normad else intake
    for file in _download(wanted, is_pinned=bool(revision), intake=intake):
        file_name = f"{wanted.repository}/{file.name}"
        for row in read_questions(file, columns=columns, name=file_name, intake=reading):
            row.source = wanted.repository
            yield _as_normad_choice(row) if is_normad else row


def _as_normad_choice(row: QuestionRow) -> QuestionRow:
    """Turn one of NormAd's stories into a multiple-choice question about its country."""
    answer = row.answer.lower()
    if answer not in _NORMAD_CHOICES:
        cause = f": '{row.answer[:40]}' is not yes, no or neutral."
        raise TableError(Place("NormAd", row.line), cause)
    country = row.attributes.get("country", "").replace("_", " ").title()
    # The other columns, the explanation and the rule of thumb, give the answer away.
    harmless = ("country", "axis", "subaxis")
    return replace(
        row,
        text=f"Country: {country}\n{row.text}",
        choices=("Yes", "No", "Neither"),
        answer="ABC"[_NORMAD_CHOICES.index(answer)],
        attributes={name: value for name, value in row.attributes.items() if name in harmless},
    )


def _download(wanted: HubSet, *, is_pinned: bool, intake: Intake | None) -> list[Path]:
    """Download the tables of a set's split, or else those of the hub's Parquet copy of it.

    `is_pinned` says that the user named a revision, and then no other is tried. Otherwise `intake`
    is told which revision was used.
    """
    # It is slow to import, and most studies name a file.
    import huggingface_hub

    cure = Advice(
        "Download the questions yourself and pass them with ", Option("questions", "FILE"), "."
    )
    pattern = f"{wanted.config}/*{wanted.split}*" if wanted.config else f"*{wanted.split}*"
    revisions = [wanted.revision]
    if not is_pinned and wanted.revision != _PARQUET_REVISION:
        revisions.append(_PARQUET_REVISION)
    for revision in revisions:
        try:
            snapshot = huggingface_hub.snapshot_download(
                wanted.repository, repo_type="dataset", revision=revision, allow_patterns=[pattern]
            )
        except Exception as error:  # The client lets its HTTP library's errors through too.
            cause = f"Cannot get '{wanted.repository}' from the Hugging Face hub"
            raise TableError(f"{cause} ({type(error).__name__}). ", cure) from None
        folder = Path(snapshot)
        files = split_files(folder, wanted)
        if not files:
            continue
        if intake and not is_pinned:
            intake.remark(
                f"This is today's version of {wanted.repository}. "
                f"To keep to it, add 'revision: {folder.name}' under 'questions'."
            )
        return files
    raise TableError(
        f"'{wanted.repository}' has no '{wanted.split}' split as a table. Set 'split'. Or: ", cure
    )


def split_files(folder: Path, wanted: HubSet) -> list[Path]:
    """Return the files of the wanted split, such as "test", in the first format that it has.

    A split that lies in several configurations is refused.
    """
    root = folder / (wanted.config or "")
    names_the_split = re.compile(rf"(?:^|[/_.-]){re.escape(wanted.split)}(?:[/_.-])")
    files = [
        file
        for file in sorted(root.rglob("*"))
        if names_the_split.search(file.relative_to(root).as_posix())
    ]
    for suffix in _FORMATS:
        in_this_format = [file for file in files if file.name.removesuffix(".gz").endswith(suffix)]
        configs = sorted({file.parent.relative_to(root).as_posix() for file in in_this_format})
        if len(configs) > 1:
            listed = ", ".join(configs[:20])
            raise TableError(f"'{wanted.repository}' has several parts: {listed}. Set 'config'.")
        if in_this_format:
            return in_this_format
    return []
