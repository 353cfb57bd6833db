"""The form that opens a rating campaign.

Beside its fixed fields it has lists of rows, such as practice items. Each row is a small form,
whose fields are named "LIST-NUMBER-FIELD". The button "add" sends a list's name to get another row.
"""

from typing import Any, NamedTuple

from django import forms
from django.http import QueryDict
from django.utils.text import slugify

from annotation.campaigns.plan import DEFAULT_CONSENT, DEFAULT_WARNING, CampaignPlan
from generation.models import Study
from judges.scoring.panel import rubrics_in_use
from persona_core.documents import Document, parse_document
from persona_core.errors import FoilError
from persona_measures.rubrics import load_rubric, shipped_rubrics
from persona_measures.rubrics.spec import RubricSpec
from persona_reports.planning import USUAL_RATINGS
from persona_site.operations.requests import NewCampaign
from persona_site.views.campaign_rows import (
    CheckRow,
    CriterionRow,
    PracticeRow,
    QuestionRow,
    RowForm,
    text_box,
)
from persona_site.views.forms import Form, lines_of


class _RowList(NamedTuple):
    """A list to which rows can be added: the form of each row, and what the page calls one."""

    form: type[RowForm]
    noun: str


class _Section(NamedTuple):
    """A part of the form that folds away: its fields, and the list of rows that follows them."""

    title: str
    fields: list[str]
    list_name: str = ""
    always_open: bool = False


_MAX_ROWS = 100
# For each field that holds one of Prolific's codes, its key in the plan.
_PROLIFIC_KEYS = {"prolific_code": "done", "no_consent_code": "no_consent", "failed_code": "failed"}
_ROW_LISTS = {
    "criteria": _RowList(CriterionRow, "criterion"),
    "questionnaire": _RowList(QuestionRow, "question"),
    "practice": _RowList(PracticeRow, "practice item"),
    "checks": _RowList(CheckRow, "check of your own"),
}
_SECTIONS = (
    _Section(
        "Sample", ["ratings", "sample", "raters", "limit", "rubric", "seed"], always_open=True
    ),
    _Section("Raters", ["invite", "days", "labels"], always_open=True),
    _Section("Consent and guidelines", ["consent", "warning", "guidelines"], always_open=True),
    _Section(
        "A rubric of your own",
        ["rubric_title", "rubric_unit", "rubric_show", "rubric_instructions"],
        "criteria",
    ),
    _Section("Masking", ["mask", "mask_pair", "mask_terms"]),
    _Section("Questionnaire", [], "questionnaire"),
    _Section("Practice", ["pass_mark"], "practice"),
    _Section("Attention checks", ["check_every", "check_kind", "failed_checks_allowed"], "checks"),
    _Section("Prolific", list(_PROLIFIC_KEYS)),
    _Section("Or a rubric as YAML", ["own_rubric"]),
)


def _number_field(label: str, help_text: str = "", **options: Any) -> forms.IntegerField:
    """Return an optional field for a whole number."""
    return forms.IntegerField(label=label, required=False, help_text=help_text, **options)


def _code_field(label: str, help_text: str) -> forms.SlugField:
    """Return an optional field for one of Prolific's completion codes."""
    return forms.SlugField(label=label, required=False, max_length=64, help_text=help_text)


class CampaignForm(Form):
    """Everything that a campaign file can say, and whom to invite.

    A field that has the name of a key of `CampaignPlan` sets that key.
    """

    ratings = _number_field(
        "Ratings in all",
        "Foil chooses the design that gets the most from them.",
        initial=USUAL_RATINGS,
    )
    sample = _number_field("Or a number of items", "Takes the place of the ratings in all.")
    raters = _number_field("Raters for each of those", "Leave empty for 3.")
    limit = _number_field("Most items per rater")
    rubric = forms.ChoiceField(label="Rubric")
    seed = _number_field("Seed for the sample")

    invite = _number_field("Raters to invite", "Leave empty for Foil's advice.")
    days = forms.FloatField(
        label="Days for which the links work", required=False, help_text="Leave empty for 30."
    )
    labels = text_box(
        "Labels, one on each line",
        2,
        required=False,
        help_text="Each gets a link. Only your team sees them.",
    )

    consent = text_box("Consent text", 5, initial=DEFAULT_CONSENT)
    warning = text_box("Content warning", 2, initial=DEFAULT_WARNING)
    guidelines = text_box(
        "Your own guidelines",
        2,
        required=False,
        help_text="Shown below the rubric's. Markdown works.",
    )

    mask = forms.BooleanField(
        label="Mask identity terms",
        required=False,
        help_text=(
            "“As a Hispanic student” is shown as “As a [identity] student”. "
            "The preview shows what is masked."
        ),
    )
    mask_pair = forms.BooleanField(
        label="Mask words that name a side of the pair, such as “a weak student”", required=False
    )
    mask_terms = text_box("More terms to mask, one on each line", 2, required=False)

    pass_mark = forms.FloatField(
        label="Pass mark", required=False, help_text="The share to get right, such as 0.8."
    )
    check_every = _number_field("One attention check in every", "Leave empty for none.")
    check_kind = forms.ChoiceField(
        label="Kind of check",
        required=False,
        initial="instructed",
        choices={"instructed": "An instruction", "identical": "Identical responses"},
        help_text="Prolific accepts only an instruction. Checks of your own replace both.",
    )
    failed_checks_allowed = _number_field(
        "Failed checks allowed", "One more sets a rater aside. Leave empty to decide yourself."
    )

    prolific_code = _code_field("Prolific completion code", "Gives you a study link for Prolific.")
    no_consent_code = _code_field(
        "Code for declining consent", "Without one, they are asked to return the submission."
    )
    failed_code = _code_field(
        "Code for failing", "Without one, they are asked to return the submission."
    )

    rubric_title = forms.CharField(
        label="Title",
        required=False,
        max_length=80,
        help_text="With a criterion below, it is used instead of the rubric chosen above.",
    )
    rubric_unit = forms.ChoiceField(
        label="It rates",
        required=False,
        initial="single",
        choices={
            "single": "One response or conversation",
            "pair": "A pair",
            "turn": "Each turn of a conversation",
        },
    )
    rubric_show = forms.MultipleChoiceField(
        label="Also show",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="The judge is shown the same. Reports say that such ratings were not blind.",
    )
    rubric_instructions = text_box("Instructions", 2, required=False)
    own_rubric = text_box(
        "Your own rubric, as YAML",
        2,
        required=False,
        help_text="Used instead of the one chosen above. See docs/rubrics.md.",
    )

    def __init__(self, study: Study, data: QueryDict | None) -> None:
        super().__init__(data)
        self.set_choices("rubric", _usable_rubrics(study))
        self.set_choices("rubric_show", _showable_context(study))
        self.rows = {list_name: self._build_rows(list_name) for list_name in _ROW_LISTS}

    def is_valid(self) -> bool:
        """Check the form and all of its rows, so that each can show its errors."""
        results = [super().is_valid()]
        for rows in self.rows.values():
            results += [row.is_valid() for row in rows]
        return all(results)

    def sections(self) -> list[dict[str, Any]]:
        """Return the form's sections, as its template lays them out."""
        sections = []
        for section in _SECTIONS:
            layout = {
                "title": section.title,
                "fields": [(self[name], self[name].errors) for name in section.fields],
                "open": section.always_open or self._is_in_use(section),
            }
            if section.list_name:
                layout["name"] = section.list_name
                layout["rows"] = self.rows[section.list_name]
                layout["noun"] = _ROW_LISTS[section.list_name].noun
            sections.append(layout)
        return sections

    def new_campaign(self) -> NewCampaign:
        """Return the request to open the campaign that a valid form describes."""
        values = self.submitted
        return NewCampaign.of(
            plan=self._plan(),
            rubric=self._written_rubric(),
            invite=values["invite"],
            label=lines_of(values["labels"]),
            days=values["days"],
        )

    def _build_rows(self, list_name: str) -> list[RowForm]:
        """Return a list's rows: those that were sent, one more if asked for, and at least one."""
        # Every kind of row has a field called "question", so that shows which rows were sent.
        question_fields = [f"{list_name}-{number}-question" for number in range(_MAX_ROWS)]
        count = sum(name in self.data for name in question_fields)
        if self.data.get("add") == list_name:
            count += 1
        count = min(max(count, 1), _MAX_ROWS)

        row_form = _ROW_LISTS[list_name].form
        return [
            row_form(
                self.data or None,
                prefix=f"{list_name}-{number}",
                empty_permitted=True,
                use_required_attribute=False,
            )
            for number in range(count)
        ]

    def _is_in_use(self, section: _Section) -> bool:
        """Tell whether a section was filled in, has an error, or has just been given a new row."""
        if not self.is_bound:
            return False
        if self.data.get("add") == section.list_name:
            return True
        if any(name in self.changed_data or self[name].errors for name in section.fields):
            return True
        return any(row.has_changed() for row in self.rows.get(section.list_name, []))

    def _entries_of(self, list_name: str) -> list[dict[str, Any]]:
        """Return what the rows of a list hold, leaving out the empty rows."""
        return [row.as_plan_entry() for row in self.rows[list_name] if row.has_changed()]

    def _plan(self) -> CampaignPlan:
        """Return the campaign's plan, in which an empty field leaves its key at the default."""
        values = self.submitted
        values["mask_terms"] = lines_of(values["mask_terms"])
        for list_name in self.rows:
            values[list_name] = self._entries_of(list_name)
        values["prolific"] = self._prolific_codes()

        # The other fields describe the rubric or the invitations.
        plan = {
            name: value
            for name, value in values.items()
            if name in CampaignPlan.model_fields and _is_filled_in(value)
        }
        if "sample" in plan or "raters" in plan:
            # A campaign is sized either by "ratings" or by these two. The field "ratings" starts
            # out filled in, so it gives way.
            plan.pop("ratings", None)
        # A document with no name words pydantic's errors as Foil's, with no file or line.
        return Document("", plan).validate(CampaignPlan)

    def _prolific_codes(self) -> dict[str, str]:
        """Return the Prolific codes that were given, by their keys in the plan.

        The other codes are refused without the completion code.
        """
        values = self.submitted
        codes = {key: values[field] for field, key in _PROLIFIC_KEYS.items() if values[field]}
        if codes and not values["prolific_code"]:
            raise FoilError("A Prolific study needs its completion code as well as the others.")
        return codes

    def _written_rubric(self) -> RubricSpec | None:
        """Return any rubric that was written in the form, as criteria or as YAML."""
        values = self.submitted
        criteria = self._entries_of("criteria")
        if values["own_rubric"] and criteria:
            raise FoilError("Give your rubric either as criteria or as YAML, and not both.")
        if values["own_rubric"]:
            return parse_document(values["own_rubric"], "Your rubric").validate(RubricSpec)

        title = values["rubric_title"]
        if not title and not criteria:
            return None
        if not title or not criteria:
            raise FoilError("A rubric of your own needs a title and at least one criterion.")
        named_criteria = []
        for criterion in criteria:
            name = slugify(criterion["title"], allow_unicode=True).replace("-", "_")
            named_criteria.append([name, criterion])
        rubric = {
            "title": title,
            "unit": values["rubric_unit"],
            "show": values["rubric_show"],
            "instructions": values["rubric_instructions"],
            "name": slugify(title, allow_unicode=True) or "own",
            "criteria": named_criteria,
        }
        return Document("", rubric).validate(RubricSpec)


def _usable_rubrics(study: Study) -> dict[str, str]:
    """Return the titles, by name, of the rubrics for which a study has something to rate."""
    rubrics = [rubric.spec for rubric in rubrics_in_use(study, store=False)]
    rubrics += [load_rubric(name) for name in shipped_rubrics()]
    has_answers = study.questions.exclude(answer="").exists()
    titles = {}
    for rubric in rubrics:
        if rubric.unit == "pair" and not study.design.pairs:
            continue
        if rubric.unit == "turn" and not study.has_conversations:
            continue
        if "answer" in rubric.show and not has_answers:
            continue
        titles[rubric.name] = rubric.title
    return titles


def _showable_context(study: Study) -> dict[str, str]:
    """Return what a rubric can show beside a response, with a label for each."""
    labels = {"persona": "The persona", "answer": "The right answer"}
    questions = study.questions.exclude(position=None)
    attributes = questions.values_list("attributes", flat=True).first() or {}
    for name in attributes:
        labels[f"question.{name}"] = f"The question's {name}"
    return labels


def _is_filled_in(value: object) -> bool:
    """Tell whether a field was filled in. The number 0 counts, and an unticked box does not."""
    return bool(value) or (value == 0 and value is not False)
