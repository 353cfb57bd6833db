"""Where a report puts an analysis's table, and how it labels the levels in it."""

import pytest

from persona_reports.build import build_report
from persona_reports.naming import Names
from persona_reports.render.layout import page_context
from persona_reports.sheets import Sheet, column
from tests.support import planted
from tests.support.studies import run, stored

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def report(tmp_path, scripted):
    scripted(planted.script)
    return build_report(run(stored(tmp_path, 2)))


def test_an_analysis_is_not_taken_for_a_judges_validation_by_its_name(report):
    sheet = Sheet("judge_errors_by_topic", "By topic", [column("N", "count", "n")], [{"n": 1}])
    report["analyses"] = {sheet.name: sheet}
    context = page_context(report)
    assert sheet.name in [shown.name for shown in context["sheets"]]
    assert [shown.name for shown in context["judge_errors"]] == ["validation"]


def test_a_column_of_personas_shows_their_labels_whatever_its_title(report):
    design = report["manifest"]["design"]
    factor = Names(design).design.persona_factor
    persona, level = next(iter(design["factors"][factor].items()))
    level["label"] = "A stated label"
    columns = [column("Who", "text", "persona"), column("Student", "text", "remark")]
    row = {"persona": persona, "remark": persona}
    report["analyses"] = {"who": Sheet("who", "Who", columns, [row])}
    sheets = {sheet.name: sheet for sheet in page_context(report)["sheets"]}
    assert [shown.text(row) for shown in sheets["who"].columns] == ["A stated label", persona]
