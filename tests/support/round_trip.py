"""A study exported and imported again."""

import json

from generation.queue.states import find_study
from persona_reports.build import build_report
from persona_reports.exports.description import write_description
from persona_reports.exports.formats import write_tables
from persona_reports.exports.tables import StudyTables
from persona_reports.render.files import json_file
from persona_site.operations import imports, sentences
from persona_site.operations.actors import COMMAND_LINE


def import_study(folder, name):
    return sentences.imported_study(imports.import_study(COMMAND_LINE, folder, name))


def exported(study, folder, form="jsonl"):
    folder = folder / f"export-{form}"
    write_description(study, folder, write_tables(StudyTables(study, None).all(), form, folder))
    return folder


def results(study):
    """All of the report but its account of where the replies came from."""
    report = json.loads(json_file(build_report(study)), parse_float=lambda x: round(float(x), 8))
    return {
        part: value
        for part, value in report.items()
        if part not in ("study", "title", "manifest", "methods")
    }


def assert_an_export_gives_the_same_report(study, folder, form="jsonl"):
    import_study(exported(study, folder, form), f"copy-{form}")
    original, copy = results(study), results(find_study(f"copy-{form}"))
    for part in original:
        assert copy[part] == original[part], part
