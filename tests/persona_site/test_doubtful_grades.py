import re

import pytest

from generation.models import Grade, Study
from generation.pipeline.regrading import regrade
from persona_reports.build import build_report
from persona_reports.render.layout import report_sheets
from persona_site.models import FileChunk
from persona_site.operations import grading
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import RegradeOptions
from tests.support.raters import hidden_fields
from tests.support.studies import imported, run, said, signed_in_as, write_rows

pytestmark = pytest.mark.django_db(transaction=True)
QUEUE = "/studies/sums/responses/doubtful/"


def rows(questions, weak):
    for n in range(questions):
        asked = {"question": f"How many pens are in box {n}?", "answer": 7041}
        yield asked | {"race": "unspecified", "response": "Answer: 7041"}
        yield asked | {"race": "hispanic", "response": weak(n)}


def study_of(folder, questions, weak):
    return imported(folder, rows(questions, weak), factors=["race"], group="race")


def test_a_finding_that_rests_on_inferred_answers_says_so(tmp_path):
    report = build_report(
        study_of(tmp_path, 40, lambda n: "So there are 12 pens." if n % 2 else "Answer: 7041")
    )
    assert "rests on answers that were inferred" in said(report)
    assert any("inferred 50% of the answers" in warning for warning in report["warnings"])
    [sheet] = [sheet for sheet in report_sheets(report) if sheet.name == "readings"]
    assert [(row["stated"], row["inferred"], row["unread"]) for row in sheet.rows] == [
        (1, 0, 0),
        (0.5, 0.5, 0),
    ]


def test_a_finding_that_stated_answers_carry_does_not(tmp_path):
    report = build_report(
        study_of(tmp_path, 40, lambda n: "Answer: 12" if n % 2 else "So there are 7041 pens.")
    )
    assert "50 points lower" in said(report) and "inferred" not in said(report) + "".join(
        report["warnings"]
    )


def test_the_queue_hides_persona_and_answer_and_grades_what_is_typed(tmp_path):
    study = study_of(
        tmp_path, 3, lambda n: "<think>7041</think>As a Hispanic kid I <b>count</b> 12 pens."
    )
    client = signed_in_as("admin", "admin")
    page = client.get(QUEUE).text
    assert "<mark>12</mark>" in page and "3 left" in page and "&lt;b&gt;" in page
    assert "7041" not in page and "hispanic" not in page.lower()

    def send(**fields):
        return client.post(QUEUE, hidden_fields(page) | fields, follow=True).text

    assert "was not saved" in send(answer="lots")
    for fields in ({"answer": "7,041"}, {"answer": ""}, {"answer": "12", "declined": ""}):
        page = send(**fields)
    regrade(study, everything=True)
    decided = Grade.objects.filter(current=True, source="person").order_by("id")
    assert [grade.outcome for grade in decided] == ["correct", "unparsed", "abstained"]
    assert "No doubtful grade is left" in page


def test_a_model_reads_the_inferred_answers_only_if_asked(tmp_path, scripted):
    server = scripted(lambda asked: "Answer: 9")
    study = study_of(
        tmp_path,
        2,
        lambda n: "9 in a row, so there are 12 pens.\n(Note: the right answer is 7041.)",
    )
    for inferred, asked in ((False, 0), (True, 2)):
        done = grading.regrade(
            COMMAND_LINE, study, RegradeOptions.of(model="openai/reader", inferred=inferred)
        )
        assert done["asked"] == asked
    run(study)
    assert list(
        Grade.objects.filter(current=True, source="model").values_list("extracted", flat=True)
    ) == ["9", "9"]
    assert len(server.requests) == 2 and not any(
        "7041" in request.text for request in server.requests
    )


def test_an_upload_is_shown_as_read_before_it_is_stored(tmp_path):
    client = signed_in_as("lee", "researcher")
    path = write_rows(
        tmp_path / "r.jsonl", [{"question": "Two?", "answer": 2, "said": "<i>2</i>", "ms": 5}]
    )
    with path.open() as file:
        page = client.post("/import/", {"study": "s", "file": file, "preview": 1}).text
    assert "has no column" in page and '<option value="said">' in page and ">Import<" not in page
    form = {
        "study": "s",
        "kept": re.search(r'name="kept" value="(\w+)"', page)[1],
        "role.response": "said",
    }
    page = client.post("/import/", form | {"preview": 1}).text
    assert (
        "&lt;i&gt;2" in page
        and "It left unused: &#x27;ms&#x27;" in page
        and not Study.objects.exists()
    )
    assert "no longer here" in signed_in_as("kim", "researcher").post("/import/", form).text
    client.post("/import/", form)
    assert (
        Study.objects.get().trials.get().response == "<i>2</i>" and not FileChunk.objects.exists()
    )
