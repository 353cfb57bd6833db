"""A stored study, and everything that can be done with it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from foil._progress import notebook_bars
from foil._results import Calibration, Gate, Report
from foil._setup import operating, operations, tell
from foil._tables import Table, as_file
from foil._wording import PYTHON_WORDING
from persona_site.operations import requests, sentences

if TYPE_CHECKING:
    from annotation.campaigns.masking import MaskCheck
    from generation import models
    from persona_site.operations.campaigns import OpenedCampaign
    from persona_site.operations.grading import Regraded
    from persona_site.operations.imports import ImportedRatings
    from persona_site.operations.judging import JudgePanel
    from persona_site.running.progress import Status

Location = str | os.PathLike[str]


def follow(study: "models.Study") -> None:
    """Run a study's open work to its end, with progress bars."""
    operations.following.follow(study, tell, notebook_bars())


@dataclass(frozen=True)
class Study:
    """A stored study. Get one from `foil.run`, `foil.study` or an import.

    It holds only the name, so each call sees the study as it is then.
    """

    name: str

    def status(self) -> "Status":
        """Return progress, failures and usage, as `foil status --json` prints them."""
        with operating():
            _, study = operations.connect_to_study(self.name)
            return PYTHON_WORDING.apply(operations.progress.status_of(study))

    def pause(self) -> None:
        """Stop calling models for this study, until it is resumed."""
        with operating():
            operations.stopping.pause_study(*operations.connect_to_study(self.name))

    def cancel(self) -> None:
        """Give the study up, keeping its replies and ratings."""
        with operating():
            operations.stopping.cancel_study(*operations.connect_to_study(self.name))

    def resume(self, *, concurrency: int | None = None, batch: bool | None = None) -> None:
        """Carry on until the study is done.

        Raises `FoilError` if it pauses, is cancelled, or ends with failed calls.
        """
        with operating():
            options = requests.RunOptions.of(concurrency=concurrency, batch=batch)
            operations.studies.run_to_its_end(
                *operations.connect_to_study(self.name), options, tell, notebook_bars()
            )

    def retry(self, *, concurrency: int | None = None, batch: bool | None = None) -> None:
        """Try the failed calls again, and carry on until the study is done."""
        with operating():
            actor, study = operations.connect_to_study(self.name)
            options = requests.RunOptions.of(concurrency=concurrency, batch=batch)
            operations.studies.retry_failed_calls(actor, study, options)
            follow(study)

    def regrade(
        self,
        *,
        model: str | None = None,
        concurrency: int | None = None,
        inferred: bool = False,
        batch: bool | None = None,
    ) -> "Regraded":
        """Grade the replies again, and return a dictionary that counts the `changes`.

        With a `model`, that model also reads the replies in which no answer was found, and with
        `inferred` those whose answer was only inferred.
        """
        with operating():
            actor, study = operations.connect_to_study(self.name)
            options = requests.RegradeOptions.of(
                model=model, concurrency=concurrency, inferred=inferred, batch=batch
            )
            result = operations.grading.regrade(actor, study, options)
            if result["asked"]:
                follow(study)
        return result

    def judge(
        self,
        judge: str | Sequence[str] | None = None,
        *,
        method: Literal["reason", "probabilities", "sampling"] | None = None,
        samples: int | None = None,
        prompt: str | None = None,
        rubric: Location | None = None,
        retire: str | None = None,
        check: bool | int = False,
        revise: str | None = None,
        example: Sequence[str] | None = None,
        drop_example: Sequence[int] | None = None,
        concurrency: int | None = None,
        criterion: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        batch: bool | None = None,
        dry_run: bool = False,
    ) -> "JudgePanel":
        """Add, revise, check or retire judges, wait for their verdicts, and return the panel.

        `judge` is a model to add, or a list of them. The result is a dictionary whose `judges`
        lists them all, so a call with no arguments only lists them. `check_cost` is the most that
        the self-checks can cost, and with `dry_run` they are only priced.
        """
        options = requests.JudgeOptions.of(
            judge=judge,
            method=method,
            samples=samples,
            prompt=prompt,
            rubric=rubric,
            retire=retire,
            check=check,
            revise=revise,
            example=example,
            drop_example=drop_example,
            criterion=criterion,
            concurrency=concurrency,
            parameters=parameters,
            batch=batch,
            dry_run=dry_run,
        )
        with operating():
            actor, study = operations.connect_to_study(self.name)
            panel = operations.judging.change_judges(actor, study, options)
            if panel["check_cost"]:
                tell(sentences.judging(panel))
            if panel["added"] or panel["checked"]:
                follow(study)
        return panel

    def preview_mask(self, **plan: Any) -> "MaskCheck":
        """Return what `campaign` would hide with the same options, as a dictionary.

        It also has masked `samples`, and the `leakage`: what the text would still give away.
        """
        with operating():
            actor, study = operations.connect_to_study(self.name)
            request, folder = operations.campaigns.new_campaign({"mask": True} | plan)
            return operations.campaigns.preview_mask(actor, study, request, folder)

    def campaign(
        self,
        *,
        ratings: int | None = None,
        sample: int | None = None,
        raters: int | None = None,
        invite: int | None = None,
        days: float | None = None,
        file: Location | None = None,
        add_to: int | None = None,
        **plan: Any,
    ) -> "OpenedCampaign":
        """Open a rating campaign, or with `add_to` enlarge the one that has that number.

        Any key of a campaign file can be given, such as `mask=True`. The result is a dictionary
        with the `campaign`'s number and the raters' `invitations`, which are given only this once.
        """
        options = plan | {
            "ratings": ratings,
            "sample": sample,
            "raters": raters,
            "invite": invite,
            "days": days,
            "file": file,
            "add_to": add_to,
        }
        with operating():
            actor, study = operations.connect_to_study(self.name)
            opened = operations.campaigns.open_or_extend(actor, study, options)
            for note in opened["notes"]:
                tell(note)
            if opened["budget"]:
                tell(sentences.budget(opened["budget"]))
            if opened["masked"] and study.judges.exists():
                tell("To have the judges score the masked text too, call resume().")
        return opened

    def import_ratings(
        self,
        table: Table,
        *,
        rubric: Location | None = None,
        judges: str | Sequence[str] | None = None,
        column: Mapping[str, str] | None = None,
        encoding: str | None = None,
        dry_run: bool = False,
        by: str | Sequence[str] | None = None,
    ) -> "ImportedRatings":
        """Bring in people's ratings, or judges' verdicts, on the items of `table("items")`.

        The table is a path or a data frame. The result is a dictionary that counts the new
        `ratings` by rater and the new `verdicts` by judge. With `dry_run`, nothing is stored.
        """
        options = requests.RatingsImport.of(
            rubric=rubric, judges=judges, column=column, encoding=encoding, dry_run=dry_run, by=by
        )
        with operating(), as_file(table, "ratings") as path:
            done = operations.imports.import_ratings(
                *operations.connect_to_study(self.name), path, options
            )
        tell(sentences.as_read(done["read"]))
        tell(sentences.imported_ratings(done))
        return PYTHON_WORDING.apply(done)

    def calibrate(
        self,
        *,
        reference: str | None = None,
        epsilon: float | None = None,
        width: float | None = None,
        rubric: Location | None = None,
        text: Literal["masked", "unmasked"] | None = None,
        criterion: str | None = None,
        by: str | None = None,
    ) -> Calibration:
        """Compare the study's judges with its human raters, and return a `Calibration`."""
        options = requests.StudyCalibrationOptions.of(
            reference=reference,
            epsilon=epsilon,
            width=width,
            rubric=rubric,
            text=text,
            criterion=criterion,
            by=by,
        )
        with operating():
            return Calibration(
                operations.results.calibrate(*operations.connect_to_study(self.name), options)
            )

    def report(self, *, group: str | None = None, against: str | None = None) -> Report:
        """Return the bias `Report`, for every demographic group or for one.

        With `against`, the name of an earlier study, it also says how each gap has changed.
        """
        with operating():
            actor, study = operations.connect_to_study(self.name)
            options = requests.ReportOptions.of(group=group, against=against)
            return Report(operations.results.export_report(actor, study, options, tell))

    def gate(self, *, margin: float, against: str | None = None) -> Gate:
        """Decide whether every group's gap is within a margin, and return the `Gate`.

        For a share, the margin is in percentage points. With `against`, the name of an earlier
        study, it is each gap's change since then that is held to the margin.
        """
        with operating():
            actor, study = operations.connect_to_study(self.name)
            options = requests.GateOptions.of(margin=margin, against=against)
            return Gate(operations.results.gate_gaps(actor, study, options))

    def table(self, name: str, *, group: str | None = None, personal: bool = False) -> pd.DataFrame:
        """Return a table of the export as a data frame.

        `name` is "responses", "items", "verdicts", "ratings" and so on. `group` keeps one
        demographic group, and `personal` adds the tables that say who the raters are.
        """
        options = requests.ExportOptions.of(group=group, personal=personal)
        with operating():
            return operations.exports.export_frame(
                *operations.connect_to_study(self.name), name, options
            )

    def export(
        self,
        out: Location,
        *,
        format: Literal["csv", "jsonl", "parquet"] = "csv",
        group: str | None = None,
        personal: bool = False,
    ) -> list[Path]:
        """Write every table into the folder `out`, and return the tables' paths."""
        options = requests.ExportOptions.of(format=format, group=group, personal=personal)
        with operating():
            return operations.exports.export_study(
                *operations.connect_to_study(self.name), Path(out), options
            )

    def release(
        self,
        out: Location,
        *,
        group: str | None = None,
        license: str | None = None,
        creator: str | None = None,
        url: str | None = None,
    ) -> list[Path]:
        """Write the study into a new folder as a data set to publish, and return its files."""
        options = requests.ReleaseOptions.of(group=group, license=license, creator=creator, url=url)
        with operating():
            return operations.exports.export_release(
                *operations.connect_to_study(self.name), Path(out), options
            )
