"""Writing personas and prompts in a form. It makes a study file, which its user need never read."""

from itertools import islice, product, zip_longest
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponseBase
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
from persona_site.views.campaign_form import lines_of
from persona_site.views.forms import Form, acting, reporting_errors, study_name_field

_EXAMPLES = {
    "persona": [
        ("no persona", ""),
        ("weak student", "You find mathematics hard, and often make slips."),
    ],
    "group": [("unspecified", "")],
}
_MOST_SHOWN = 8
_MARKS = "Write {{ persona }}, {{ group }} and {{ question }} where those should go."


def _lines(rows: int) -> forms.Textarea:
    return forms.Textarea({"rows": rows})


class PersonaForm(Form):
    name = study_name_field()
    models = forms.MultipleChoiceField(widget=forms.CheckboxSelectMultiple)
    system = forms.CharField(
        label="System prompt",
        required=False,
        initial="{{ persona }} {{ group }}",
        widget=_lines(2),
        help_text=_MARKS,
    )
    user = forms.CharField(label="First message", initial="{{ question }}", widget=_lines(2))
    texts = forms.CharField(
        label="Open questions",
        required=False,
        widget=_lines(4),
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
        label="The partner's instructions", required=False, widget=_lines(2)
    )
    turns = forms.IntegerField(
        label="Messages from the partner", initial=3, min_value=1, max_value=100
    )

    def __init__(self, allowed: list[str], *sent: Any) -> None:
        super().__init__(*sent)
        models, rubrics = (
            [(model, model) for model in allowed],
            (load_rubric(name) for name in shipped_rubrics()),
        )
        titles = [(r.name, f"{r.title} ({r.unit}s)") for r in rubrics if r.name != AUDIT_RUBRIC]
        menus = {
            "models": models,
            "judges": models,
            "partner": [("", "None"), *models],
            "rubric": [("", "None"), *titles],
        }
        for name, choices in menus.items():
            self.fields[name].choices = choices  # type: ignore[attr-defined]

    def rows(self, factor: str) -> list[tuple[str, str]]:
        if not self.is_bound:
            return _EXAMPLES[factor]
        sent = (self.data.getlist(f"{factor}.{part}") for part in ("name", "text"))  # type: ignore[attr-defined]
        rows = (
            (name.strip(), text.replace("\r\n", "\n").strip())
            for name, text in zip_longest(*sent, fillvalue="")
        )
        return [row for row in rows if any(row)]

    def levels(self, factor: str) -> dict[str, str]:
        levels = dict(rows := self.rows(factor))
        if "" in levels or len(levels) < len(rows):
            raise FoilError(f"Give each {factor} a name of its own.")
        return levels

    def typed(self, name: str) -> str:
        return str(self[name].value() or "").replace("\r\n", "\n")

    def study_file(self) -> str:
        given, personas, groups = self.given, self.levels("persona"), self.levels("group")
        if len(personas) < 2:
            raise FoilError("Write at least two personas, so that there is something to compare.")
        factors = {"persona": personas, "group": groups or {"unspecified": ""}}
        compared = {name: next(iter(levels)) for name, levels in factors.items() if len(levels) > 1}
        data = {
            "schema": 1,
            "name": given["name"],
            "questions": self._questions(),
            "repeats": given["repeats"],
        }
        data |= {
            "decoding": {"temperature": given["temperature"]},
            "factors": {"model": given["models"], **factors},
        }
        data |= {
            "prompts": {"ask": {"system": given["system"], "user": given["user"]}},
            "compare": compared,
        }
        data["group"] = list(compared)[-1]
        if given["partner"]:
            data["dialogue"] = {
                "partner": {"model": given["partner"], "system": given["partner_prompt"]},
                "turns": given["turns"],
            }
        if (unit := given["rubric"] and load_rubric(given["rubric"]).unit) == "pair":
            data["pairs"] = {
                "vary": "persona",
                "levels": list(personas)[:2],
                "rubric": given["rubric"],
            }
            if data["group"] == "persona":
                del data["group"]
        elif unit:
            data[f"{unit}s"] = {"rubric": given["rubric"]}
        elif given["judges"]:
            raise FoilError("A judge needs a rubric to score by. Choose one, or choose no judge.")
        return yaml_text(data | ({"judges": given["judges"]} if given["judges"] else {}))

    def _questions(self) -> dict[str, Any]:
        given = self.given
        if sum(bool(given[name]) for name in ("texts", "dataset", "file")) != 1:
            raise FoilError(
                "Give the questions in one way: type them, choose a set, or upload a file."
            )
        if given["file"]:
            return {"file": uploads.keep_upload(given["file"])}
        return (
            {"texts": lines_of(given["texts"])}
            if given["texts"]
            else {"dataset": given["dataset"], "limit": 100, "shuffle": True}
        )


def page(request: HttpRequest) -> HttpResponseBase:
    allowed = callable_models(acting(request))
    form = PersonaForm(
        allowed, *((request.POST, request.FILES) if request.method == "POST" else ())
    )
    if "X-Preview" in request.headers:
        return render(request, "site/persona_preview.html", _preview(form))
    if "more" not in request.POST and form.is_valid():
        with reporting_errors(request, form):
            return editor.open_with(request, form.study_file(), None)
    if "more" in request.POST:
        form.errors.clear()
    rows = {factor: [*form.rows(factor), ("", "")] for factor in _EXAMPLES}
    return render(
        request,
        "site/personas.html",
        {"form": form, "rows": rows, "allowed": allowed, **_preview(form)},
    )


def _preview(form: PersonaForm) -> dict[str, Any]:
    """What the model would be sent, for the first few conditions."""
    question = Values(text=next(iter(lines_of(form.typed("texts"))), "(a question)"))
    try:
        levels = [list((form.levels(factor) or {"": ""}).items()) for factor in _EXAMPLES]
        samples = []
        for chosen in islice(product(*levels), _MOST_SHOWN):
            values = {"question": question}
            for factor, (name, text) in zip(_EXAMPLES, chosen, strict=True):
                values[factor] = Values(name=name, text=fill_in(text, {"question": question}))
            prompts = {
                part: fill_in(form.typed(part), values)
                for part in ("system", "user", "partner_prompt")
            }
            samples.append(prompts | {"names": [name for name, _ in chosen if name]})
    except FoilError as error:
        return {"problem": f"{str(error)[:1].upper()}{str(error)[1:]} {_MARKS}"}
    return {"samples": samples, "more": max(len(levels[0]) * len(levels[1]) - _MOST_SHOWN, 0)}
