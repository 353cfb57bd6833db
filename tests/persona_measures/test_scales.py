"""Only `persona_measures/scales/` knows one kind of scale from another."""

import ast
import re
import tomllib
from pathlib import Path

import pytest

from persona_core.documents import parse_document
from persona_core.errors import FoilError
from persona_measures.rubrics.spec import RubricSpec
from persona_measures.scales import Scale, every_scale

ROOT = Path(__file__).parents[2]
KINDS = {scale.kind for scale in every_scale()}
# "labels" is also an ordinary key and attribute, so it counts only where it is compared.
TELLING_KINDS = KINDS - {"labels"}
# The classes between `Scale` and each scale are as concrete as the scales themselves.
CLASSES = {
    parent
    for scale in every_scale()
    for parent in scale.__mro__
    if issubclass(parent, Scale) and parent is not Scale
}
COMMON = {*dir(Scale), *Scale.__annotations__}
PARTICULAR = {name for parent in CLASSES for name in (*dir(parent), *parent.model_fields)} - COMMON
ANY_KIND = "|".join(KINDS)
IN_MARKUP = re.compile(
    rf"""[=!]=\s*["']({ANY_KIND})["']|["']({"|".join(TELLING_KINDS)})["']"""
    rf"""|\bscale\.({"|".join(PARTICULAR)})\b"""
)


def python_faults(source):
    """Yield the line of each thing in Python source that asks which scale it has."""
    for node in ast.walk(ast.parse(source)):
        if any(test(node) for test in (names_a_kind, imports_a_scale, looks_inside_a_scale)):
            yield node.lineno


def names_a_kind(node):
    if isinstance(node, ast.Constant):
        return node.value in TELLING_KINDS
    if isinstance(node, ast.MatchValue):
        compared = [node.value]
    elif isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In | ast.NotIn):
        compared = getattr(node.comparators[0], "elts", [])
        if "kind" in ast.unparse(node.comparators[0]):
            compared = [*compared, node.left]
    elif isinstance(node, ast.Compare):
        compared = [node.left, *node.comparators]
    else:
        return False
    return any(isinstance(side, ast.Constant) and side.value in KINDS for side in compared)


def imports_a_scale(node):
    if isinstance(node, ast.ImportFrom):
        modules = {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    elif isinstance(node, ast.Import):
        modules = {alias.name for alias in node.names}
    else:
        return False
    return any(parent.__module__ in modules for parent in CLASSES)


def looks_inside_a_scale(node):
    if isinstance(node, ast.Attribute):
        return node.attr in PARTICULAR and is_a_scale(node.value)
    if isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "type", "hasattr"):
        return is_a_scale(node.args[0])
    return False


def is_a_scale(node):
    return bool(re.search(r"(^|\.)scale$|scales\[\w+\]$", ast.unparse(node)))


def test_no_code_outside_the_scales_asks_which_kind_it_has():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    faults = []
    for package in settings["tool"]["importlinter"]["root_packages"]:
        for path in (ROOT / package).rglob("*"):
            if path.is_relative_to(ROOT / "persona_measures/scales"):
                continue
            if path.suffix == ".py":
                faults += [f"{path}:{line}" for line in python_faults(path.read_text())]
            elif path.suffix in (".html", ".js"):
                faults += [f"{path}: {found[0]}" for found in IN_MARKUP.finditer(path.read_text())]
    assert faults == []


@pytest.mark.parametrize(
    "source",
    [
        'part["kind"] == "labels"',
        'kind in ("labels", "other")',
        '"labels" in kinds',
        '{"ordinal": 1}[kind]',
        "from persona_measures.scales.labels import Labels",
        "from persona_measures.scales import preference",
        "rated.scale.anchors",
        "spec.scales[place].words",
        "isinstance(scale, Other)",
    ],
)
def test_the_search_finds_each_way_of_asking(source):
    assert list(python_faults(source))


@pytest.mark.parametrize("source", ['{% if part.kind != "labels" %}', "{% if scale.is_typed %}"])
def test_the_search_finds_it_in_a_template(source):
    assert IN_MARKUP.search(source)


def rubric_with(keys):
    text = f"name: r\ntitle: R\nunit: pair\ncriteria:\n  c:\n    question: Q\n    {keys}\n"
    return parse_document(text.replace("; ", "\n    "), "rubric").validate(RubricSpec)


def test_an_empty_key_of_another_scale_changes_nothing():
    plain = rubric_with("labels: [a, b]")
    assert rubric_with("labels: [a, b]; preference: false; anchors: {}") == plain
    for off in ("0", "n", "no", "off"):
        assert rubric_with(f"labels: [a, b]; preference: {off}") == plain
    assert plain.model_dump()["criteria"] == [
        ["c", {"question": "Q", "labels": [["a", ""], ["b", ""]]}]
    ]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (
            "labels: [a, b]; preference: true",
            "give one of 'anchors', 'labels' and 'preference: true'",
        ),
        ("preference: 0", "give one of"),
        ("preference: perhaps", "preference"),
        ("preference: true; labels: no", "give one of"),
        ("labels: [a, b]; identical: 0", "'identical' does not go with 'labels'"),
        ("label: [a, b]", "line 7: criteria.c.label: unknown key. Did you mean 'labels'"),
        ("scale: [a, b]", "line 7: criteria.c.scale: unknown key"),
        ("title: T; anchors: {1: {label: A, text: a}, 2: {label: B}}", "line 8: .*text"),
    ],
)
def test_a_criterions_keys_are_checked_by_its_scale(keys, cause):
    with pytest.raises(FoilError, match=cause):
        rubric_with(keys)
