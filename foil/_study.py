"""A stored study, and everything that can be done with it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from foil._progress import notebook_bars
from foil._results import Calibration, Report
from foil._setup import do, operating, tell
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
    do.following.follow(study, tell, notebook_bars())


@dataclass(frozen=True)
class Study:
    """It holds only the name, so each call sees the study as it is then."""

    name: str

    def status(self) -> "Status":
        """Progress, failures and usage, as `foil status --json` prints them."""
        with operating():
            return PYTHON_WORDING.apply(do.progress.status_of(do.on(self.name)[1]))

    def pause(self) -> None:
        with operating():
            do.stopping.pause_study(*do.on(self.name))

    def cancel(self) -> None:
        """Give the study up, keeping what it has."""
        with operating():
            do.stopping.cancel_study(*do.on(self.name))

    def resume(self, *, concurrency: int | None = None, batch: bool | None = None) -> None:
        """Carry on until the study is done."""
        with operating():
            options = requests.RunOptions.of(concurrency=concurrency, batch=batch)
            do.studies.run_to_its_end(*do.on(self.name), options, tell, notebook_bars())

    def retry(self, *, concurrency: int | None = None, batch: bool | None = None) -> None:
        """Try the failed calls again."""
        with operating():
            actor, study = do.on(self.name)
            do.studies.retry_failed_calls(
                actor, study, requests.RunOptions.of(concurrency=concurrency, batch=batch)
            )
            follow(study)

    def regrade(
        self,
        *,
        model: str | None = None,
        concurrency: int | None = None,
        inferred: bool = False,
        batch: bool | None = None,
    ) -> "Regraded":
        """Grade the replies again. With a model, that model reads the unparsed ones, and the `inferred` if asked."""
        with operating():
            actor, study = do.on(self.name)
            done = do.grading.regrade(
                actor,
                study,
                requests.RegradeOptions.of(
                    model=model, concurrency=concurrency, inferred=inferred, batch=batch
                ),
            )
            if done["asked"]:
                follow(study)
        return done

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
    ) -> "JudgePanel":
        """Add, revise, check or retire judges, and wait for their verdicts. With no arguments it lists them."""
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
        )
        with operating():
            actor, study = do.on(self.name)
            panel = do.judging.change_judges(actor, study, options)
            if panel["added"] or panel["checked"]:
                follow(study)
        return panel

    def preview_mask(self, **plan: Any) -> "MaskCheck":
        """What `campaign` would hide with the same options, and what the text would still give away."""
        with operating():
            return do.campaigns.preview_mask(
                *do.on(self.name), *do.campaigns.new_campaign({"mask": True} | plan)
            )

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
        """Open a rating campaign, or add to one. Any key of a campaign file can be given, such as `mask=True`."""
        given = plan | {
            "ratings": ratings,
            "sample": sample,
            "raters": raters,
            "invite": invite,
            "days": days,
            "file": file,
        }
        with operating():
            actor, study = do.on(self.name)
            opened = do.campaigns.open_or_extend(actor, study, given | {"add_to": add_to})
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
        """Bring in people's ratings, or judges' verdicts, on the items of `table("items")`."""
        options = requests.RatingsImport.of(
            rubric=rubric, judges=judges, column=column, encoding=encoding, dry_run=dry_run, by=by
        )
        with operating(), as_file(table, "ratings") as path:
            done = do.imports.import_ratings(*do.on(self.name), path, options)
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
        """Compare the judges with the people."""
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
            return Calibration(do.results.calibrate(*do.on(self.name), options))

    def report(self, *, group: str | None = None) -> Report:
        """The bias report, for every demographic group or for one."""
        with operating():
            return Report(
                do.results.export_report(
                    *do.on(self.name), requests.ReportOptions.of(group=group), tell
                )
            )

    def table(self, name: str, *, group: str | None = None, personal: bool = False) -> pd.DataFrame:
        """Any table of the export: "responses", "items", "verdicts", "ratings" and so on."""
        options = requests.ExportOptions.of(group=group, personal=personal)
        with operating():
            return do.exports.export_frame(*do.on(self.name), name, options)

    def export(
        self,
        out: Location,
        *,
        format: Literal["csv", "jsonl", "parquet"] = "csv",
        group: str | None = None,
        personal: bool = False,
    ) -> list[Path]:
        """Write every table into a folder."""
        options = requests.ExportOptions.of(format=format, group=group, personal=personal)
        with operating():
            return do.exports.export_study(*do.on(self.name), Path(out), options)

    def release(
        self,
        out: Location,
        *,
        group: str | None = None,
        license: str | None = None,
        creator: str | None = None,
        url: str | None = None,
    ) -> list[Path]:
        """Write the study as a data set, ready to publish, into a new folder."""
        options = requests.ReleaseOptions.of(group=group, license=license, creator=creator, url=url)
        with operating():
            return do.exports.export_release(*do.on(self.name), Path(out), options)
