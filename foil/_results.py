"""Results that show themselves in a notebook, and give their numbers as data."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from foil._setup import start_django
from foil._wording import PYTHON_WORDING
from judges.calibration import results as calibrations
from persona_core.errors import FoilError, suggest
from persona_core.strict_json import as_json
from persona_reports.gate import types as gates
from persona_reports.gate.showing import gate_sheet, gate_text
from persona_reports.render import files, text
from persona_reports.render.calibration_layout import calibration_sheets
from persona_reports.render.layout import report_sheets
from persona_reports.sheets import Sheet
from persona_reports.types import BiasReport, Finding
from persona_site.operations import sentences

if TYPE_CHECKING:
    from persona_site.running import costs


class Plan:
    """A study's prompts, calls, cost and power. Print it to read it."""

    def __init__(self, plan: "costs.Plan") -> None:
        self._plan = PYTHON_WORDING.apply(plan)

    def to_dict(self) -> "costs.Plan":
        """Return the plan as plain data, the same that `foil plan --json` prints."""
        return self._plan

    def __repr__(self) -> str:
        return sentences.plan(self._plan)


class _Result:
    """What the results share: their data, and their tables (sheets) by name."""

    def __init__(self, data: object, title: str, sheets: Sequence[Sheet]) -> None:
        self._data = data
        self._title = title
        self._sheets = {sheet.name: sheet for sheet in sheets}

    def to_dict(self) -> dict[str, Any]:
        """Return the whole result as plain data, the same that the command prints as JSON."""
        return dict(as_json(self._data))

    @property
    def tables(self) -> list[str]:
        """The names that `table` accepts."""
        return list(self._sheets)

    def table(self, name: str) -> pd.DataFrame:
        """Return one of `tables` as a data frame, with the columns of its CSV file."""
        if name not in self._sheets:
            raise FoilError(f"There is no table '{name}'. {suggest(name, self._sheets)}")
        header, *rows = self._sheets[name].flat_rows()
        return pd.DataFrame(rows, columns=header)

    def _in_iframe(self, page: bytes) -> str:
        """Wrap a page in a frame, so that neither its styles nor the notebook's reach the other."""
        title = _as_attribute(self._title)
        document = _as_attribute(page.decode())
        style = "width: 100%; height: 720px; border: 0"
        frame = f'<iframe title="{title}" sandbox style="{style}" srcdoc="{document}"></iframe>'
        return f"<div>{frame}</div>"


def _as_attribute(value: str) -> str:
    """Escape a text for an HTML attribute in double quotes."""
    return value.replace("&", "&amp;").replace('"', "&quot;")


class Report(_Result):
    """A bias report. It shows as a page in a notebook, and as text elsewhere."""

    def __init__(self, report: BiasReport) -> None:
        report = PYTHON_WORDING.apply(report)
        super().__init__(report, report["title"], report_sheets(report, every_factor=True))
        self._report = report

    @property
    def findings(self) -> list[Finding]:
        """The report's findings, each as a dictionary."""
        return self._report["findings"]

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write HTML, JSON, CSV, LaTeX and figures into a folder, and return the HTML's path."""
        return files.write_report(self._report, Path(folder))[0]

    def _repr_html_(self) -> str:
        return self._in_iframe(files.report_html(self._report))

    def __repr__(self) -> str:
        return text.report_text(self._report)


class Gate(_Result):
    """Whether every gap is within a margin. It is true only if the verdict is "within"."""

    def __init__(self, gate: gates.Gate) -> None:
        gate = PYTHON_WORDING.apply(gate)
        super().__init__(gate, f"Gate: {gate['study']}", [gate_sheet(gate)])
        self._gate = gate

    @property
    def verdict(self) -> str:
        """One of "within", "exceeded" and "undecided"."""
        return self._gate["verdict"]

    @property
    def gaps(self) -> list[gates.GatedGap]:
        """Each gap with its bounds and its verdict, as a dictionary."""
        return self._gate["gaps"]

    @property
    def needs(self) -> list[gates.Need]:
        """What would decide it, if it is undecided."""
        return self._gate["needs"]

    def __bool__(self) -> bool:
        return self.verdict == "within"

    def __repr__(self) -> str:
        return gate_text(self._gate)


class Calibration(_Result):
    """Judges compared with people. It shows as a page in a notebook, and as text elsewhere."""

    def __init__(self, calibration: calibrations.Calibration) -> None:
        title = f"Calibration: {calibration['study']}" if "study" in calibration else "Calibration"
        super().__init__(calibration, title, calibration_sheets(calibration))
        self._calibration = calibration

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write HTML, JSON, CSV, LaTeX and figures into a folder, and return the HTML's path."""
        start_django()
        files.write_files(files.calibration_files(self._calibration, self._title), Path(folder))
        return Path(folder) / "calibration.html"

    def _repr_html_(self) -> str:
        start_django()
        return self._in_iframe(files.calibration_html(self._calibration, self._title))

    def __repr__(self) -> str:
        return text.calibration_text(self._calibration)
