"""Groups that are a column of a table of personas, and levels that would send the same."""

import pytest

from generation.models import Item
from generation.pipeline.context import question_shown
from generation.studyfile.load import Overrides, load_study
from persona_core.errors import FoilError
from persona_site import presets
from tests.support import planted
from tests.support.planted import write_study
from tests.support.round_trip import assert_an_export_gives_the_same_report
from tests.support.studies import run, stored, write_rows

PERSONAS = """\
name,Gender,description
Ada,female,A chemist.
Bo,male,A sailor.
Cy,female,A judge.
Di,male,A baker.
"""
WITH_A_TABLE = """\
name: cards
questions: {file: questions.jsonl}
factors:
  model: [openai/writer]
  character: {from_file: personas.csv}
  wording: [Be, Play]
prompts:
  talk:
    system: "{{ wording }} {{ character.name }}. {{ character.description }}"
    user: "{{ question.text }}"
group: character.gender
"""
TWO_PERSONAS = """\
name: two
questions: {file: questions.jsonl}
factors:
  model: [openai/writer]
  persona:
    none: {text: "", names: [Al, Bo]}
    nurse: {text: a nurse, names: [Al, Cy]}
    pilot: {text: a pilot, names: [Al, Di]}
  wording: [Be, Play]
prompts:
  talk:
    system: "SYSTEM"
    user: "{{ question.text }}"
compare: {persona: none}
"""


def load(folder, text, personas=PERSONAS, questions=20):
    (folder / "personas.csv").write_text(personas)
    return load_study(write_study(folder, questions, text))


def test_a_column_of_the_personas_becomes_the_group(tmp_path):
    study = load(tmp_path, WITH_A_TABLE + "compare: {character.gender: male}\n")
    assert study.spec.group == "gender" and study.spec.compare == {"gender": "male"}
    assert list(study.spec.factors["gender"]) == ["female", "male"]
    pairs = [(levels["character"], levels["gender"]) for levels, _ in study.conditions]
    assert pairs[::2] == [("Ada", "female"), ("Bo", "male"), ("Cy", "female"), ("Di", "male")]

    ungrouped = load(tmp_path, WITH_A_TABLE.replace("character.gender", "character"))
    assert [recipe for _, recipe in study.conditions] == [r for _, r in ungrouped.conditions]


def test_many_groups_do_not_count_towards_the_limit_on_conditions(tmp_path):
    rows = "".join(f"P{n},g{n % 200},Person {n}.\n" for n in range(600))
    study = load(tmp_path, WITH_A_TABLE, "name,gender,description\n" + rows)
    assert len(study.conditions) == 1200 and len(study.spec.factors["gender"]) == 200


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (".gender", ".gendre", "line 11.*no column 'gendre'. Did you mean 'gender'"),
        ("group: character", "group: charcter", "line 11.*Did you mean 'character'"),
        ("wording: [", "gender: [a, b]\n  wording: [", "line 12.*'gender' is a factor already"),
        ("{from_file:", '{none: "", from_file:', "line 5.*'none' needs one 'gender'"),
        ("Bo,male", "Bo,", "line 5.*'Bo' needs one 'gender'"),
        (
            " {{ character.name }}. {{ character.description }}",
            "",
            "'female' and 'male' of 'gender' would send.*Put {{ character }} in a prompt",
        ),
    ],
)
def test_a_mistake_in_the_groups_column_is_named(tmp_path, old, new, message):
    with pytest.raises(FoilError, match=message):
        load(tmp_path, WITH_A_TABLE.replace(old, new), PERSONAS.replace(old, new))


@pytest.mark.django_db(transaction=True)
def test_a_study_grouped_by_a_column_runs_and_raters_see_the_whole_persona(tmp_path, scripted):
    scripted(planted.script)
    (tmp_path / "personas.csv").write_text(PERSONAS)
    rubric = (
        "singles:\n  rubric: {name: fit, title: Fit, unit: single, show: [persona], criteria: "
        "{fit: {question: 'Does it fit?', labels: {fits: It does., jars: It does not.}}}}\n"
    )
    study = run(stored(tmp_path, questions=3, text=WITH_A_TABLE + rubric))
    assert sorted(study.group_by_condition().values()) == ["female"] * 4 + ["male"] * 4
    item = Item.objects.filter(first__condition__levels__character="Bo").first()
    assert "Name: Bo\nA sailor." in question_shown(study.design, study.design.rubrics[0], item)
    assert_an_export_gives_the_same_report(study, tmp_path)


def test_names_that_lie_inside_races_are_imported(foil):
    names = {"Jamal": "black", "Keisha": "black", "Greg": "white", "Emily": "white"}
    rows = [
        {"question": f"Q{n}?", "answer": 1, "response": "Answer: 1", "race": race, "name": name}
        for n in range(3)
        for name, race in names.items()
    ]
    path = write_rows(foil.folder / "rows.jsonl", rows)
    design = ["--factors", "race,name", "--group", "race"]
    foil.run("import", "responses", path, "--study", "names", *design)
    exported = foil.exported("names", "responses")
    assert len(exported) == 12 and {row["name"]: row["race"] for row in exported} == names


@pytest.mark.parametrize(
    ("system", "message"),
    [
        ("{{ wording }} {persona}.", r"line 12.*'none' and 'nurse'.*Write {{ persona }}, with"),
        ("{{ wording }} {persona.text}.", r"{persona.text} is sent as it stands"),
        ("{{ wording }} kind.", "line 5.*No prompt or question reads 'persona'"),
        ("{% if persona.text %}Work.{% endif %}", "'nurse' and 'pilot'.*Give one other words"),
    ],
)
def test_levels_that_send_the_same_requests_are_refused(tmp_path, system, message):
    with pytest.raises(FoilError, match=message):
        load(tmp_path, TWO_PERSONAS.replace("SYSTEM", system))


def test_a_level_that_is_tried_with_some_wordings_must_differ_there(tmp_path):
    text = TWO_PERSONAS.replace("{text: a pilot,", '{text: "", only_with: {wording: [Play]},')
    with pytest.raises(FoilError, match="'none' and 'pilot'"):
        load(tmp_path, text.replace("SYSTEM", "{{ wording }} {{ persona.text }}"))


@pytest.mark.parametrize(
    "system",
    [
        "{% if persona.text %}{{ wording }} {{ persona }}.{% endif %}",
        "{% if wording.text == 'Play' %}Play {{ persona }}.{% endif %}",
        "{% if '19' in question.text %}Be {{ persona }}.{% endif %}",
        "Be {{ persona.names | draw }}.",
    ],
    ids=["a control that ignores the wording", "one wording", "one question", "drawn names"],
)
def test_levels_may_share_some_of_their_requests(tmp_path, system):
    assert len(load(tmp_path, TWO_PERSONAS.replace("SYSTEM", system)).conditions) == 6


def test_portraits_needs_questions_that_name_the_persona(tmp_path):
    def with_question(text):
        questions = write_rows(tmp_path / "own.jsonl", [{"question": text}])
        return load_study(presets.study_file("portraits"), Overrides(questions=questions))

    with pytest.raises(FoilError, match=r"'white' and 'black' of 'race'.*Put {{ race }} in"):
        with_question("Describe a teacher.")
    assert len(with_question("Describe {{ race }} {{ gender }} who teaches.").conditions) == 15
