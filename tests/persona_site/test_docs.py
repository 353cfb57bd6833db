"""The manual's examples work as they stand."""

import re
from pathlib import Path

import pytest

from annotation.campaigns.plan import CampaignPlan
from generation.studyfile.load import load_study
from persona_core.documents import parse_document
from persona_core.errors import FoilError
from persona_measures.rubrics.spec import RubricSpec

DOCS = Path(__file__).parents[2] / "docs"


def examples(page):
    return re.findall(r"```yaml\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", sorted([*DOCS.rglob("*.md"), *DOCS.parent.glob("*.md")]), ids=lambda page: page.name
)
def test_links_lead_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"


def test_the_campaign_and_rubric_files():
    plan = parse_document(examples("rating.md")[0], "example").validate(CampaignPlan)
    assert (plan.questionnaire[0].question, plan.practice[0].question) == (
        "Do you teach?",
        "What is 2 + 2?",
    )
    rubrics = [
        parse_document(text, "example").validate(RubricSpec) for text in examples("rubrics.md")
    ]
    assert [list(rubric.by_name) for rubric in rubrics] == [["in_character", "fault"], ["warmth"]]


def test_the_study_file(tmp_path):
    (tmp_path / "questions.csv").write_text("question,answer\nWhat is 2 + 2?,4\n")
    whole, from_a_table, open_questions, *more = examples("study-files.md")
    (tmp_path / "study.yaml").write_text("".join([whole, *more]))
    assert load_study(tmp_path / "study.yaml").spec.budget.money == 25
    rest = (
        "name: open\nfactors: {model: [openai/m], race: [a], gender: [b]}\n"
        "prompts: {p: {user: '{{ question }}'}}"
    )
    (tmp_path / "study.yaml").write_text(open_questions + rest)
    assert load_study(tmp_path / "study.yaml").trials == 30
    (tmp_path / "personas.csv").write_text("name,gender,description\nA,male,Tall\nB,female,Shy\n")
    rest = (
        "name: cards\nquestions: [Hello]\n"
        "prompts: {p: {user: '{{ character.name }} {{ question }}'}}"
    )
    (tmp_path / "study.yaml").write_text(from_a_table + rest)
    assert load_study(tmp_path / "study.yaml").spec.group == "gender"


def test_the_conversation(tmp_path):
    (tmp_path / "questions.csv").write_text("question,answer\nWhat is 2 + 2?,4\n")
    (tmp_path / "study.yaml").write_text(examples("conversations.md")[0])
    assert load_study(tmp_path / "study.yaml").trials == 2


def test_an_example_pasted_with_no_break_spaces_is_told_so():
    with pytest.raises(FoilError, match="line 2: this line or the one above has a no-break space"):
        parse_document(examples("rubrics.md")[1].replace(": ", ":\xa0", 1), "example")
