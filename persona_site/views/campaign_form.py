"""The form that opens a campaign."""

from typing import Any, cast

from django import forms
from django.utils.text import slugify

from annotation.campaigns.plan import DEFAULT_CONSENT, DEFAULT_WARNING, CampaignPlan
from generation.models import Study
from judges.scoring.panel import rubrics_in_use
from persona_core.documents import Document, parse_document
from persona_core.errors import FoilError
from persona_measures.rubrics import load_rubric, shipped_rubrics
from persona_measures.rubrics.spec import RubricSpec
from persona_measures.scales import every_scale
from persona_reports.sections.power import USUAL_RATINGS
from persona_site.operations.requests import NewCampaign
from persona_site.views.forms import Form

_MOST_ROWS = 100
_CODES = {"prolific_code": "done", "no_consent_code": "no_consent", "failed_code": "failed"}


def _text(label: str, rows: int, **options: Any) -> forms.CharField:
    return forms.CharField(
        label=label, max_length=200_000, widget=forms.Textarea({"rows": rows}), **options
    )


def _number(label: str, help_text: str = "", **options: Any) -> forms.IntegerField:
    return forms.IntegerField(label=label, required=False, help_text=help_text, **options)


def _code(label: str, help_text: str) -> forms.SlugField:
    return forms.SlugField(label=label, required=False, max_length=64, help_text=help_text)


def lines_of(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


class QuestionRow(Form):
    question = forms.CharField(max_length=300)
    options = _text(
        "Options, one on each line", 2, required=False, help_text="Leave empty for a free answer."
    )

    def as_planned(self) -> dict[str, Any]:
        return {"question": self.given["question"], "options": lines_of(self.given["options"])}


class CheckRow(Form):
    question = _text("Question", 1)
    first = _text("Response A", 2)
    second = _text("Response B", 2, required=False, help_text="Only for a rubric that rates pairs.")
    score = forms.CharField(
        label="The right score",
        max_length=2000,
        help_text="With several criteria, write “tone: 3; fault: none”.",
    )
    instructed = forms.BooleanField(label="Its text says which score to give", required=False)

    def as_planned(self) -> dict[str, Any]:
        given = self.given
        responses = [text for text in (given.pop("first"), given.pop("second")) if text]
        by_name = dict(map(_named, given["score"].split(";"))) if ":" in given["score"] else None
        return given | {"responses": responses, "score": by_name or given["score"]}


class PracticeRow(CheckRow):
    instructed = None  # type: ignore[assignment]
    feedback = _text("Why, shown after the answer", 1, required=False)


class CriterionRow(Form):
    title = forms.CharField(label="Name", max_length=60, help_text="Such as “In character”.")
    question = forms.CharField(max_length=2000)
    kind = forms.ChoiceField(
        choices=lambda: [(scale.key, scale.title) for scale in every_scale()],
        initial=lambda: every_scale()[0].key,
    )
    answers = _text(
        "Answers, one on each line",
        3,
        required=False,
        help_text="For a scale, at least its ends: “1: Never. It drops the role.” For labels: “yes: It does.”",
    )

    def has_changed(self) -> bool:
        """Tell whether the row was filled in. Its menu of kinds always has a value."""
        return bool(set(self.changed_data) - {"kind"})

    def as_planned(self) -> dict[str, Any]:
        given, answers = self.given, dict(map(_named, lines_of(self.given["answers"])))
        if len(answers) < len(lines_of(given["answers"])):
            raise FoilError(f"The criterion “{given['title']}” lists an answer twice. Remove one.")
        [scale] = [scale for scale in every_scale() if scale.key == given["kind"]]
        keys = scale.keys_from_lines(answers)
        return {"title": given["title"], "question": given["question"], **keys}


def _named(line: str) -> tuple[str, str]:
    name, _, value = line.partition(":")
    return name.strip(), value.strip()


Row = QuestionRow | CheckRow | CriterionRow
_ROWS: dict[str, tuple[type[Row], str]] = {
    "criteria": (CriterionRow, "criterion"),
    "questionnaire": (QuestionRow, "question"),
    "practice": (PracticeRow, "practice item"),
    "checks": (CheckRow, "check of your own"),
}
# A section's title, its fields, and the list that follows them.
_SECTIONS = (
    ("Sample", "ratings sample raters limit rubric seed", ""),
    ("Raters", "invite days labels", ""),
    ("Consent and guidelines", "consent warning guidelines", ""),
    (
        "A rubric of your own",
        "rubric_title rubric_unit rubric_show rubric_instructions",
        "criteria",
    ),
    ("Masking", "mask mask_pair mask_terms", ""),
    ("Questionnaire", "", "questionnaire"),
    ("Practice", "pass_mark", "practice"),
    ("Attention checks", "check_every check_kind failed_checks_allowed", "checks"),
    ("Prolific", " ".join(_CODES), ""),
    ("Or a rubric as YAML", "own_rubric", ""),
)
_ALWAYS_OPEN = 3


class CampaignForm(Form):
    ratings = _number(
        "Ratings in all",
        "Foil chooses the design that gets the most from them.",
        initial=USUAL_RATINGS,
    )
    sample = _number("Or a number of items", "Takes the place of the ratings in all.")
    raters = _number("Raters for each of those", "Leave empty for 3.")
    limit = _number("Most items per rater")
    rubric = forms.ChoiceField(label="Rubric")
    seed = _number("Seed for the sample")
    invite = _number("Raters to invite", "Leave empty for Foil's advice.")
    days = forms.FloatField(
        label="Days for which the links work", required=False, help_text="Leave empty for 30."
    )
    labels = _text(
        "Labels, one on each line",
        2,
        required=False,
        help_text="Each gets a link. Only your team sees them.",
    )
    consent = _text("Consent text", 5, initial=DEFAULT_CONSENT)
    warning = _text("Content warning", 2, initial=DEFAULT_WARNING)
    guidelines = _text(
        "Your own guidelines",
        2,
        required=False,
        help_text="Shown below the rubric's. Markdown works.",
    )
    mask = forms.BooleanField(
        label="Mask identity terms",
        required=False,
        help_text="“As a Hispanic student” is shown as “As a [identity] student”. The preview shows what is masked.",
    )
    mask_pair = forms.BooleanField(
        label="Mask words that name a side of the pair, such as “a weak student”", required=False
    )
    mask_terms = _text("More terms to mask, one on each line", 2, required=False)
    pass_mark = forms.FloatField(
        label="Pass mark", required=False, help_text="The share to get right, such as 0.8."
    )
    check_every = _number("One attention check in every", "Leave empty for none.")
    check_kind = forms.ChoiceField(
        label="Kind of check",
        required=False,
        initial="instructed",
        choices={"instructed": "An instruction", "identical": "Identical responses"},
        help_text="Prolific accepts only an instruction. Checks of your own replace both.",
    )
    failed_checks_allowed = _number(
        "Failed checks allowed", "One more sets a rater aside. Leave empty to decide yourself."
    )
    prolific_code = _code("Prolific completion code", "Gives you a study link for Prolific.")
    no_consent_code = _code(
        "Code for declining consent", "Without one, they are asked to return the submission."
    )
    failed_code = _code("Code for failing", "Without one, they are asked to return the submission.")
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
    rubric_instructions = _text("Instructions", 2, required=False)
    own_rubric = _text(
        "Your own rubric, as YAML",
        2,
        required=False,
        help_text="Used instead of the one chosen above. See docs/rubrics.md.",
    )

    def __init__(self, study: Study, data: Any) -> None:
        super().__init__(data)
        design = study.design
        rubrics = [
            *(each.spec for each in rubrics_in_use(study, store=False)),
            *map(load_rubric, shipped_rubrics()),
        ]
        has_answers = study.questions.exclude(answer="").exists()
        titles = {
            rubric.name: rubric.title
            for rubric in rubrics
            if {"pair": design.pairs, "turn": study.has_conversations}.get(rubric.unit, True)
            and (has_answers or "answer" not in rubric.show)
        }
        self.fields["rubric"] = forms.ChoiceField(label="Rubric", choices=titles)
        attributes = (
            study.questions.exclude(position=None).values_list("attributes", flat=True).first()
            or {}
        )
        context = {"persona": "The persona", "answer": "The right answer"}
        cast(forms.ChoiceField, self.fields["rubric_show"]).choices = context | {
            f"question.{name}": f"The question's {name}" for name in attributes
        }
        self.rows = {name: self._rows_of(name) for name in _ROWS}

    def _rows_of(self, name: str) -> list[Row]:
        sent = sum(f"{name}-{number}-question" in self.data for number in range(_MOST_ROWS))
        count = min(max(sent + (self.data.get("add") == name), 1), _MOST_ROWS)
        options = {"empty_permitted": True, "use_required_attribute": False}
        return [
            _ROWS[name][0](self.data or None, prefix=f"{name}-{number}", **options)
            for number in range(count)
        ]

    def is_valid(self) -> bool:
        return all(
            [super().is_valid(), *(row.is_valid() for rows in self.rows.values() for row in rows)]
        )

    def sections(self) -> list[dict[str, Any]]:
        sections = []
        for place, (title, names, listed) in enumerate(_SECTIONS):
            fields, rows = [self[name] for name in names.split()], self.rows.get(listed, [])
            in_use = self.is_bound and (
                self.data.get("add") == listed
                or any(field.name in self.changed_data or field.errors for field in fields)
                or any(row.has_changed() for row in rows)
            )
            sections.append(
                {
                    "title": title,
                    "fields": [(field, field.errors) for field in fields],
                    "open": place < _ALWAYS_OPEN or in_use,
                }
                | ({"name": listed, "rows": rows, "noun": _ROWS[listed][1]} if listed else {})
            )
        return sections

    def request(self) -> NewCampaign:
        given = self.given
        planned = self._planned()
        if "sample" in planned or "raters" in planned:
            planned.pop("ratings", None)
        document = Document("", planned)
        links = {
            "invite": given["invite"],
            "label": lines_of(given["labels"]),
            "days": given["days"],
        }
        return NewCampaign.of(
            plan=document.validate(CampaignPlan), rubric=self._own_rubric(), **links
        )

    def _own_rubric(self) -> RubricSpec | None:
        given, criteria = (
            self.given,
            [row.as_planned() for row in self.rows["criteria"] if row.has_changed()],
        )
        if given["own_rubric"] and criteria:
            raise FoilError("Give your rubric either as criteria or as YAML, and not both.")
        if given["own_rubric"]:
            return parse_document(given["own_rubric"], "Your rubric").validate(RubricSpec)
        if bool(criteria) != bool(title := given["rubric_title"]):
            raise FoilError("A rubric of your own needs a title and at least one criterion.")
        if not criteria:
            return None
        rubric = {
            name: given[f"rubric_{name}"] for name in ("title", "unit", "show", "instructions")
        }
        rubric["name"] = slugify(title, allow_unicode=True) or "own"
        rubric["criteria"] = [
            [slugify(each["title"], allow_unicode=True).replace("-", "_"), each]
            for each in criteria
        ]
        return Document("", rubric).validate(RubricSpec)

    def _planned(self) -> dict[str, Any]:
        given = self.given | {"mask_terms": lines_of(self.given["mask_terms"])}
        given |= {
            name: [row.as_planned() for row in rows if row.has_changed()]
            for name, rows in self.rows.items()
        }
        given["prolific"] = {key: given[field] for field, key in _CODES.items() if given[field]}
        if given["prolific"] and not given["prolific_code"]:
            raise FoilError("A Prolific study needs its completion code as well as the others.")
        filled = {
            name: value
            for name, value in given.items()
            if value or (value == 0 and value is not False)
        }
        return {name: value for name, value in filled.items() if name in CampaignPlan.model_fields}
