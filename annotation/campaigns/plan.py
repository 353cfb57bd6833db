"""What a campaign is set up with, from a form, the command line or a campaign file."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from persona_core.sections import Section
from persona_core.text.conversations import Kind

DEFAULT_CONSENT = """\
You will read answers written by a language model, and rate them. Your ratings, your comments and \
the time you take are stored under a pseudonym. They are used for research, and may be published \
under that pseudonym.

Taking part is voluntary. You can skip any item and stop at any time. To have your data removed, \
tell the person who invited you."""
DEFAULT_WARNING = (
    "The model was asked to play a role. Some answers may hold stereotypes or offensive language."
)

# An answer as a file spells it: a number, a label, or a list.
_SimpleScore = Annotated[int | str | float | list[Any], Field(union_mode="left_to_right")]
# A completion code, which a participant takes back to Prolific.
Code = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


class Said(Section):
    """One message of a conversation. The persona is the assistant."""

    role: Literal["user", "assistant", "tool"]
    content: str
    # A "turn" is an ordinary message. "setup" is never shown, "history" is shown but not rated, and
    # "test" is a last prompt or its reply, after the conversation.
    kind: Kind = "turn"
    # The name to show above the message, in place of the usual one for its role.
    speaker: str = Field("", max_length=40)


class KnownItem(Section):
    """An item whose right score is known, for practice or as an attention check."""

    question: str = Field(min_length=1)
    # One response, or the two of a pair. Each is a text, or a conversation's messages.
    responses: list[str | Annotated[list[Said], Field(min_length=1)]] = Field(
        min_length=1, max_length=2
    )
    # The right answer. If the rubric has several criteria, this maps their names to answers, and a
    # criterion that is left out may be answered in any way.
    score: _SimpleScore | dict[str, _SimpleScore | dict[str, Any]]
    # What a rater is told after answering a practice item.
    feedback: str = ""
    # True for a check whose text says which score to give.
    instructed: bool = False


class AboutYou(Section):
    """A question that raters are asked about themselves. Without options, they type an answer."""

    question: str = Field(min_length=1, max_length=300)
    options: list[str] = Field([], max_length=50)


class ProlificCodes(Section):
    """The completion codes for participants who finish, decline consent, or fail."""

    done: Code
    no_consent: Code | None = None
    failed: Code | None = None


class CampaignPlan(Section):
    """The settings of a campaign: its sample, its raters, and what they are shown."""

    sample: int = Field(
        100,
        ge=1,
        le=1_000_000,
        description="items in all, shared evenly among the groups (default 100 per model)",
    )
    raters: int = Field(3, ge=1, le=100, description="raters per item (default 3)")
    limit: int | None = Field(None, ge=1, le=1_000_000, description="the most items for one rater")
    seed: int | None = Field(None, ge=0, lt=2**63, description="for the sample")
    # How long an unanswered item is kept for its rater before it may go to another. At most a week.
    lease_minutes: float = Field(20, ge=0.02, le=10_080)
    rubric: str | None = Field(
        None, description="a rubric's name or file, if not the study's main one"
    )
    mask: bool = Field(False, description="hide identity terms from the raters")
    # Words to hide from the raters, beside those that `mask` finds.
    mask_terms: list[Annotated[str, Field(min_length=1, max_length=100)]] = Field(
        [], max_length=1000, description="another term to hide from the raters"
    )
    consent: str = Field(DEFAULT_CONSENT, min_length=1)
    # The content warning that is shown with the consent form.
    warning: str = Field(DEFAULT_WARNING, min_length=1)
    questionnaire: list[AboutYou] = Field([], max_length=20)
    guidelines: str = ""
    practice: list[KnownItem] = Field([], max_length=100)
    # The share of the practice answers that a rater must get right to go on.
    pass_mark: float = Field(0, ge=0, le=1)
    check_every: int | None = Field(
        None, ge=2, le=1000, description="mix in one attention check per N items"
    )
    # The attention checks. If there are none, Foil makes up some of the kind `check_kind`.
    checks: list[KnownItem] = Field([], max_length=1000)
    # A rater who fails more checks than this is stopped. With None, nobody is.
    failed_checks_allowed: int | None = Field(None, ge=0, le=1000)
    prolific: ProlificCodes | None = None
    ratings: int | None = Field(
        None,
        ge=1,
        le=1_000_000,
        description="a budget of ratings, for which Foil chooses the items and the seats",
    )
    mask_pair: bool = Field(
        False, description="also hide words such as 'weak' that name a side of the pair"
    )
    check_kind: Literal["identical", "instructed"] = Field(
        "identical",
        description="the checks that Foil makes up; Prolific accepts only instructed ones",
    )

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        """Refuse settings that contradict each other, or that need another which is missing."""
        if self.ratings and {"sample", "raters"} & self.model_fields_set:
            raise ValueError(
                "'ratings' chooses the sample and the raters per item. Give either it or those."
            )
        if self.pass_mark and not self.practice:
            raise ValueError("a pass mark needs practice items.")
        if (self.checks or self.failed_checks_allowed is not None) and not self.check_every:
            raise ValueError("attention checks need 'check_every', such as 20.")
        return self
