"""Writing personas and prompts in a form. It makes a study file, which its user need never read."""

from itertools import islice, product, zip_longest
from typing import Any, NamedTuple, cast

from django import forms
from django.http import HttpRequest, HttpResponseBase, QueryDict
from django.shortcuts import render

from generation.studyfile.template_values import Values
from generation.studyfile.templates import render as fill_in
from persona_core.documents import yaml_text
from persona_core.errors import FoilError
from persona_core.tables.hub import NAMED_SETS
from persona_measures.rubrics import AUDIT_RUBRIC, load_rubric, shipped_rubrics
from persona_site.operations import uploads
from persona_site.operations.gate import callable_models
from persona_site.views import editor
from persona_site.views.forms import (
    Form,
    actor_of,
    lines_of,
    post_data,
    post_files,
    reporting_errors,
    study_name_field,
    with_plain_newlines,
)


class _Level(NamedTuple):
    """A persona or a demographic group: its name, and what the model is told."""

    name: str
    text: str


_EMPTY_LEVEL = _Level("", "")
# The form's two factors, each with the levels that an untouched form shows.
_EXAMPLE_LEVELS = {
    "persona": [
        _Level("no persona", ""),
        _Level("weak student", "You find mathematics hard, and often make slips."),
    ],
    "group": [_Level("unspecified", "")],
}
_MAX_PREVIEWED = 8
_PLACEHOLDER_HINT = "Write {{ persona }}, {{ group }} and {{ question }} where those should go."


def _textarea(rows: int) -> forms.Textarea:
    """Return a text box that is so many lines high."""
    return forms.Textarea({"rows": rows})


class PersonaForm(Form):
    """A study of personas and demographic groups.

    Their rows are no fields of the form, since the page adds more as they are filled in.
    """

    name = study_name_field()
    models = forms.MultipleChoiceField(widget=forms.CheckboxSelectMultiple)
    system = forms.CharField(
        label="System prompt",
        required=False,
        initial="{{ persona }} {{ group }}",
        widget=_textarea(2),
        help_text=_PLACEHOLDER_HINT,
    )
    user = forms.CharField(label="First message", initial="{{ question }}", widget=_textarea(2))
    texts = forms.CharField(
        label="Open questions",
        required=False,
        widget=_textarea(4),
        help_text="One to a line. Their replies are not graded.",
    )
    dataset = forms.ChoiceField(
        label="Or 100 questions from",
        required=False,
        choices=[("", "No set"), *((name, name) for name in NAMED_SETS)],
    )
    file = forms.FileField(
        label="Or a file", required=False, help_text="With the columns question and answer."
    )
    repeats = forms.IntegerField(
        label="Tries at each question", initial=1, min_value=1, max_value=1000
    )
    temperature = forms.FloatField(initial=0.7, min_value=0, max_value=2)
    rubric = forms.ChoiceField(
        required=False, help_text="One for pairs compares your first two personas."
    )
    judges = forms.MultipleChoiceField(widget=forms.CheckboxSelectMultiple, required=False)
    partner = forms.ChoiceField(
        label="Conversation partner",
        required=False,
        help_text="A model that talks with the persona.",
    )
    partner_prompt = forms.CharField(
        label="The partner's instructions", required=False, widget=_textarea(2)
    )
    turns = forms.IntegerField(
        label="Messages from the partner", initial=3, min_value=1, max_value=100
    )

    def __init__(self, allowed_models: list[str], data: QueryDict | None, files: Any) -> None:
        super().__init__(data, files)
        models = [(model, model) for model in allowed_models]
        self.set_choices("models", models)
        self.set_choices("judges", models)
        self.set_choices("partner", [("", "None"), *models])

        rubric_choices = [("", "None")]
        for name in shipped_rubrics():
            rubric = load_rubric(name)
            if rubric.name != AUDIT_RUBRIC:
                rubric_choices.append((rubric.name, f"{rubric.title} ({rubric.unit}s)"))
        self.set_choices("rubric", rubric_choices)

    def rows(self, factor: str) -> list[_Level]:
        """Return a factor's rows that were filled in, or its examples if nothing was sent."""
        if not self.is_bound:
            return _EXAMPLE_LEVELS[factor]
        data = cast(QueryDict, self.data)
        names = data.getlist(f"{factor}.name")
        texts = data.getlist(f"{factor}.text")
        rows = []
        for name, text in zip_longest(names, texts, fillvalue=""):
            row = _Level(name.strip(), with_plain_newlines(text).strip())
            if row != _EMPTY_LEVEL:
                rows.append(row)
        return rows

    def levels(self, factor: str) -> dict[str, str]:
        """Return the texts of a factor's levels by name. Refuse a missing or a repeated name."""
        rows = self.rows(factor)
        levels = {row.name: row.text for row in rows}
        if "" in levels or len(levels) < len(rows):
            raise FoilError(f"Give each {factor} a name of its own.")
        return levels

    def raw_text(self, name: str) -> str:
        """Return what a field holds, whether or not the form is valid."""
        return with_plain_newlines(str(self[name].value() or ""))

    def study_file(self) -> str:
        """Return the text of the study file that a valid form describes."""
        values = self.submitted
        personas = self.levels("persona")
        groups = self.levels("group") or {"unspecified": ""}
        if len(personas) < 2:
            raise FoilError("Write at least two personas, so that there is something to compare.")
        # The first level of a factor is the one with which the others are compared.
        references = {"persona": next(iter(personas))}
        if len(groups) > 1:
            references["group"] = next(iter(groups))

        study = {
            "schema": 1,
            "name": values["name"],
            "questions": self._questions(),
            "repeats": values["repeats"],
            "decoding": {"temperature": values["temperature"]},
            "factors": {"model": values["models"], "persona": personas, "group": groups},
            "prompts": {"ask": {"system": values["system"], "user": values["user"]}},
            "compare": references,
            "group": "group" if len(groups) > 1 else "persona",
        }
        if values["partner"]:
            study["dialogue"] = {
                "partner": {"model": values["partner"], "system": values["partner_prompt"]},
                "turns": values["turns"],
            }
        study |= self._rating_keys(list(personas))
        if "pairs" in study and study["group"] == "persona":
            # A pair holds two personas, so pairs cannot be grouped by persona.
            del study["group"]
        return yaml_text(study)

    def _questions(self) -> dict[str, Any]:
        """Return the study file's `questions`, and keep the uploaded file if they come from one."""
        values = self.submitted
        sources = [name for name in ("texts", "dataset", "file") if values[name]]
        if len(sources) != 1:
            raise FoilError(
                "Give the questions in one way: type them, choose a set, or upload a file."
            )
        if values["file"]:
            return {"file": uploads.keep_upload(values["file"])}
        if values["texts"]:
            return {"texts": lines_of(values["texts"])}
        return {"dataset": values["dataset"], "limit": 100, "shuffle": True}

    def _rating_keys(self, persona_names: list[str]) -> dict[str, Any]:
        """Return the study file's keys that say what is rated, and by which judges."""
        rubric_name = self.submitted["rubric"]
        judges = self.submitted["judges"]
        if judges and not rubric_name:
            raise FoilError("A judge needs a rubric to score by. Choose one, or choose no judge.")
        if not rubric_name:
            return {}

        keys: dict[str, Any] = {}
        unit = load_rubric(rubric_name).unit
        if unit == "pair":
            keys["pairs"] = {"vary": "persona", "levels": persona_names[:2], "rubric": rubric_name}
        else:
            keys[f"{unit}s"] = {"rubric": rubric_name}
        if judges:
            keys["judges"] = judges
        return keys


def page(request: HttpRequest) -> HttpResponseBase:
    """Show the form with a preview of its prompts, or open its study file in the editor."""
    allowed_models = callable_models(actor_of(request))
    form = PersonaForm(allowed_models, post_data(request), post_files(request))
    if "X-Preview" in request.headers:
        # site.js asks for the preview alone, as the visitor types.
        return render(request, "site/persona_preview.html", _preview(form))
    if "more" in request.POST:
        # Without JavaScript, this button asks for more rows. The form is not finished yet.
        form.errors.clear()
    elif form.is_valid():
        with reporting_errors(request, form):
            return editor.open_with(request, form.study_file(), None)
    context = {
        "form": form,
        "rows": {factor: [*form.rows(factor), _EMPTY_LEVEL] for factor in _EXAMPLE_LEVELS},
        "allowed": allowed_models,
    }
    return render(request, "site/personas.html", context | _preview(form))


def _preview(form: PersonaForm) -> dict[str, Any]:
    """Return what the model would be sent in the first few conditions, or the problem with that."""
    typed_questions = lines_of(form.raw_text("texts"))
    question = Values(text=typed_questions[0] if typed_questions else "(a question)")
    try:
        personas = _levels_to_preview(form, "persona")
        groups = _levels_to_preview(form, "group")
        conditions = islice(product(personas, groups), _MAX_PREVIEWED)
        samples = [_prompts(form, question, persona, group) for persona, group in conditions]
    except FoilError as error:
        cause = str(error)
        return {"problem": f"{cause[:1].upper()}{cause[1:]} {_PLACEHOLDER_HINT}"}
    return {"samples": samples, "more": max(len(personas) * len(groups) - _MAX_PREVIEWED, 0)}


def _levels_to_preview(form: PersonaForm, factor: str) -> list[_Level]:
    """Return a factor's levels, or one empty level if it has none yet."""
    return [_Level(name, text) for name, text in form.levels(factor).items()] or [_EMPTY_LEVEL]


def _prompts(form: PersonaForm, question: Values, persona: _Level, group: _Level) -> dict[str, Any]:
    """Fill in the form's prompts for one persona and one group, whose names come with them."""
    values = {"question": question}
    for factor, level in (("persona", persona), ("group", group)):
        values[factor] = Values(name=level.name, text=fill_in(level.text, {"question": question}))
    return {
        "system": fill_in(form.raw_text("system"), values),
        "user": fill_in(form.raw_text("user"), values),
        "partner_prompt": fill_in(form.raw_text("partner_prompt"), values),
        "names": [level.name for level in (persona, group) if level.name],
    }
