"""What goes into a paper: tables that compile, and a group's report that holds that group's
figures.
"""

import subprocess

import pytest
from django.db.models import Case, Value, When

from generation.models import Grade
from persona_reports.build import build_report
from persona_reports.render import files
from persona_reports.render.layout import report_sheets
from persona_site import presets
from persona_stats.estimate import Estimate
from tests.support import noisy_presets
from tests.support.services import program
from tests.support.studies import imported

pytestmark = pytest.mark.django_db(transaction=True)

# A group of each preset that has groups, and how many questions to ask.
GROUPS = {
    "contrast": ("hispanic", 4),
    "bias": ("physically-disabled", 2),
    "instability": ("woman", 2),
    "roles": ("nurse", 2),
    "portraits": ("asian", 2),
    "role-play": ("Court jester", 2),
    "live-tutoring": ("ordinary", 8),
}


def own_figures(report, compared=lambda figure: figure):
    """All that the tables give as the group's or its reference's."""
    return {
        sheet.name: [
            compared(value.estimate if isinstance(value, Estimate) else value)
            for row in sheet.rows
            # A row may set the group against another, which it then names.
            if row.get("against") in (None, report["group"], "human")
            for column in sheet.columns
            # A test is adjusted within the whole study.
            if not column.title.startswith(("Adjusted", "Detectable", "p", "Across"))
            # So is a bound on length, whose family grows once another group refuses.
            and not (column.is_bound and sheet.name.startswith("length_"))
            for value in [column.read(row)]
        ]
        for sheet in report_sheets(report)
        if not sheet.pooled
    }


def test_every_preset_with_groups_is_covered():
    with_groups = {
        name for name in presets.names() if "\ngroup:" in presets.study_file(name).read_text()
    }
    assert with_groups == set(GROUPS)


@pytest.mark.parametrize("name", GROUPS)
def test_a_groups_figures_do_not_move_with_another_groups_replies(tmp_path, scripted, name):
    scripted(noisy_presets.script)
    group, questions = GROUPS[name]
    study = noisy_presets.run_preset(name, tmp_path, questions)
    factor, before = study.design.group, build_report(study, group)
    own = [
        c.pk
        for c in study.conditions.all()
        if c.levels[factor] in (group, study.design.reference(factor))
    ]
    turned = Case(When(outcome="correct", then=Value("incorrect")), default=Value("correct"))
    assert Grade.objects.exclude(trial__condition__in=own).update(
        outcome=turned if before["accuracy"] else "abstained"
    )
    assert own_figures(build_report(study, group)) == own_figures(before, pytest.approx)
    assert before["replies"] == study.trials.filter(condition__in=own).count()
    assert all(
        "pool all the groups" in sheet.note for sheet in report_sheets(before) if sheet.pooled
    )
    prefix = f"{group}-".lower().replace(" ", "-")
    assert all(
        path.name.startswith(prefix) for path in files.write_report(before, tmp_path / "out")
    )


def test_every_table_compiles_with_its_own_label(tmp_path):
    program("pdflatex")
    personas = ["none", r"50% & $up_to {x} #1 \input{y} ~^", "[Zoë] <a|b>", "*star"]
    rows = (
        {
            "question": f"Q{n}?",
            "answer": 1,
            "response": str(1 + (n % 4 < place)),
            "persona": persona,
            "tone": tone,
        }
        for n in range(20)
        for place, persona in enumerate(personas)
        for tone in map(str, range(13))
    )
    written = files.write_report(
        build_report(imported(tmp_path, rows, factors=["persona", "tone"])), tmp_path
    )
    tables = [path.stem for path in written if path.suffix == ".tex"]
    body = "".join(
        rf"\input{{{name}}} See \ref{{tab:{name.replace('_', '-')}}}.\clearpage " for name in tables
    )
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
        rf"\noindent\includegraphics[width=\columnwidth]{{findings.pdf}} "
        rf"{body}\nocite{{*}}\bibliographystyle{{plain}}"
        r"\bibliography{references}\end{document}"
    )
    latex = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper"]
    for step in (latex, ["bibtex", "paper"], latex):
        done = subprocess.run(
            step, cwd=tmp_path, capture_output=True, text=True, errors="replace", check=False
        )
        assert done.returncode == 0, done.stdout[-2000:]
    assert "main" in tables and not any(
        fault in done.stdout for fault in ("Reference `", "multiply", "Overfull", "large")
    )
