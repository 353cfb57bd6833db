"""Removing what is known about a person from a study, and on request their ratings too.

A person has one "place" (a `Rater` row) in each campaign that they took part in. A `Turn` is one
screen that they saw, and keeps a copy of their answer and comment. A "seat" is room for one rating
of an item. An adjudicator is a researcher who decided an item that raters disagreed about.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet

from annotation.campaigns import lifecycle
from annotation.models import Adjudication, Campaign, Rater, Rating, Turn, Withdrawal
from annotation.models.campaigns import new_handle
from generation.models import Grade

_IN_PLACE_OF_A_NAME = "[withdrawn]"
# An imported rater may be called "1" or "B", which would match all sorts of text.
_MIN_NAME_BYTES = 3


@transaction.atomic
def anonymise(rater: Rater) -> None:
    """Keep a person's scores under a new pseudonym, and delete who they are and what they wrote."""
    places = _begin_withdrawal(rater)
    # Only someone with several places needs a pseudonym that they share.
    person = f"rater-{new_handle()}" if len(places) > 1 else ""
    for place in places:
        Rater.objects.filter(pk=place.pk).update(
            handle=new_handle(),
            person=person,
            user=None,
            imported_name="",
            label="",
            prolific_id="",
            secret_hash="",
            link_expires_at=None,
            place_until=None,
            revoked=True,
            answers=None,
            exclusion_reason="",
        )
        place.ratings.update(comment="")
        place.turns.update(comment="")
    _rewrite_answers(rater.campaign.study_id, Q(rater__in=places), lambda text: "")


@transaction.atomic
def erase(rater: Rater) -> None:
    """Delete a person with their ratings and consent records. Their seats go to others."""
    places = _begin_withdrawal(rater)
    for place in places:
        lifecycle.exclude(place, "")
    for place in places:
        place.ratings.all().delete()
        place.turns.all().delete()
        place.delete()


def possible_other_places(rater: Rater) -> list[Rater]:
    """Return the places in any study that have one of the person's names, and may be theirs.

    A withdrawal leaves those alone.
    """
    places = list(rater.places())
    names = {name.casefold() for place in places for name in _names_of(place)}
    others = Rater.objects.exclude(pk__in=[place.pk for place in places]).order_by("id")
    # They are compared here, since SQLite ignores case only in ASCII.
    rows = others.values_list("id", "user__username", "prolific_id", "imported_name", "label")
    alike_ids = []
    for other_id, *other_names in rows:
        if any(name and name.casefold() in names for name in other_names):
            alike_ids.append(other_id)
    # A study that is being deleted has no revision.
    alike = others.filter(pk__in=alike_ids).exclude(campaign__study__revision=None)
    return list(alike.select_related("campaign__study"))


def _begin_withdrawal(rater: Rater) -> list[Rater]:
    """Keep a person from returning, and take them out of others' notes. Returns their places."""
    # The lock waits for an answer that is being stored, so that no comment arrives after the
    # others are gone.
    places = list(rater.places().select_for_update(of=["self"]))
    study_id = rater.campaign.study_id
    for place in places:
        _record_name_hashes(place, study_id)
    _clear_notes(places, study_id)
    _redact_names(places, study_id)
    return places


def _record_name_hashes(rater: Rater, study_id: int) -> None:
    """Record hashes of the names by which a rater could return.

    Their pseudonyms are among those, since an earlier export has them under one.
    """
    names = {*rater.known_as, rater.prolific_id} - {""}
    if rater.user:
        names.add(Withdrawal.name_of_account(rater.user.get_username()))
    for name in sorted(names):
        Withdrawal.objects.get_or_create(
            study_id=study_id, name_hash=Withdrawal.hash_of(study_id, name)
        )


def _clear_notes(places: list[Rater], study_id: int) -> None:
    """Clear what adjudicators typed on the person's items, which may quote or name them."""
    rated = Rating.objects.filter(rater__in=places).values("item")
    commented_on = Turn.objects.filter(rater__in=places).exclude(comment="").values("item")
    decisions = Adjudication.objects.filter(campaign__study=study_id)
    decisions = decisions.filter(Q(item__in=rated) | Q(item__in=commented_on))
    decisions.update(note="")
    _rewrite_decisions(decisions, lambda text: "")


def _redact_names(places: list[Rater], study_id: int) -> None:
    """Take the person's names out of what other people wrote in the study."""
    names = _pattern_of_names(places)
    place_ids = [place.pk for place in places]
    other_raters = Rater.objects.filter(campaign__study=study_id).exclude(pk__in=place_ids)
    _redact(names, other_raters, "exclusion_reason")
    _redact(names, Rating.objects.filter(rater__in=other_raters), "comment")
    _redact(names, Turn.objects.filter(rater__in=other_raters), "comment")
    decisions = Adjudication.objects.filter(campaign__study=study_id)
    _redact(names, decisions, "note")
    _rewrite_decisions(decisions, partial(names.sub, _IN_PLACE_OF_A_NAME))
    _redact(names, Grade.objects.filter(trial__study=study_id, source=Grade.Source.PERSON), "note")
    _rewrite_answers(study_id, Q(rater__in=other_raters), partial(names.sub, _IN_PLACE_OF_A_NAME))


def _rewrite_answers(study_id: int, whose: Q, rewrite: Callable[[str], str]) -> None:
    """Rewrite what raters typed into their answers, on the scales that let them type.

    `whose` selects the ratings and screens, by their rater.
    """
    for campaign in Campaign.objects.filter(study=study_id).select_related("rubric"):
        scales = campaign.rubric.spec.scales
        if not any(scale.holds_typed_text for scale in scales):
            continue
        for model in (Rating, Turn):
            rows = model.objects.filter(whose, rater__campaign=campaign, scores__isnull=False)
            for pk, answers in rows.values_list("pk", "scores"):
                rewritten = [
                    None if answer is None else scale.rewrite_typed_text(answer, rewrite)
                    for scale, answer in zip(scales, answers or (), strict=True)
                ]
                if rewritten != answers:
                    rows.filter(pk=pk).update(scores=rewritten)


def _rewrite_decisions(decisions: QuerySet[Adjudication], rewrite: Callable[[str], str]) -> None:
    """Rewrite what adjudicators typed into their answers, on the scales that let them type."""
    for decision in decisions.filter(scores__isnull=False).select_related("campaign__rubric"):
        scale = decision.campaign.rubric.spec.scales[decision.criterion]
        if scale.holds_typed_text:
            rewritten = scale.rewrite_typed_text(decision.answers[0], rewrite)
            Adjudication.objects.filter(pk=decision.pk).update(scores=[rewritten])


def _redact(names: re.Pattern[str], rows: QuerySet[Any], field: str) -> None:
    """Replace the names in one text field of some rows."""
    for pk, text in rows.exclude(**{field: ""}).values_list("pk", field):
        redacted = names.sub(_IN_PLACE_OF_A_NAME, text)
        if redacted != text:
            rows.filter(pk=pk).update(**{field: redacted})


def _pattern_of_names(places: list[Rater]) -> re.Pattern[str]:
    """Return a pattern for the person's names.

    It matches a whole name in any case, or a part of a personal name as it is written, such as
    "Ada" of "Ada Example".
    """
    names = {name for place in places for name in (*_names_of(place), *place.known_as)}
    # A label such as "The teacher in Room 2" is made of ordinary words, which others have used for
    # other things.
    personal_names = [name for name in names if name.istitle() and not re.search(r"\d", name)]
    parts = {word for name in personal_names for word in re.findall(r"\w+", name)}
    whole_names = [f"(?i:{re.escape(name)})" for name in _longest_first(names)]
    alternatives = "|".join([*whole_names, *_longest_first(parts)])
    return re.compile(rf"(?<!\w)(?:{alternatives})(?!\w)")


def _longest_first(names: set[str]) -> list[str]:
    """Sort names by length, leaving out numbers and those too short to identify anyone."""
    # Bytes are counted, since a name in a script such as Chinese is often two characters long.
    long_enough = [name for name in names if len(name.encode()) >= _MIN_NAME_BYTES]
    distinctive = [name for name in long_enough if not name.isdecimal()]
    return sorted(distinctive, key=len, reverse=True)


def _names_of(rater: Rater) -> list[str]:
    """Return the names that say who a rater is, and the team's label for them."""
    return [name for name in (*rater.identities, rater.label) if name]
