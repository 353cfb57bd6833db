"""Removing a rater who withdraws from the sessions, the log and the record of sign-ins.

A person has one `Rater` row, called a place, in each campaign that they joined. A session refers
to a place by its `handle`, a random id.
"""

from axes.models import AccessAttempt, AccessFailureLog, AccessLog
from django.contrib.sessions.models import Session

from annotation.models import Rater
from annotation.rating import invitations
from persona_site.accounts.sessions import SessionStore
from persona_site.models import Event, User

_REMOVED_ACCOUNT = "a removed account"


def forget_rater(rater: Rater) -> None:
    """Take a person's places out of every session, and their pseudonyms out of the log."""
    handles = {place.handle for place in rater.places()}
    store = SessionStore()
    for session in Session.objects.all():
        data = store.decode(session.session_data)
        if invitations.sign_out(data, handles):
            Session.objects.filter(pk=session.pk).update(session_data=store.encode(data))

    pseudonyms = {rater.pseudonym, *(f"rater-{handle}" for handle in handles)}
    entries = Event.objects.filter(subject=rater.campaign.study.name, rater_named__in=pseudonyms)
    for entry in entries:
        entry.replace_person("a rater")


def remove_if_unused(user: User) -> None:
    """Delete an annotator's account, and every trace of its name, if it has no place in any study.

    Its name would say who had rated.
    """
    if user.does_research or user.raters.exists() or user.own_studies.exists():
        return
    name = user.get_username()
    Event.objects.filter(actor=name).update(actor=_REMOVED_ACCOUNT)
    Event.objects.filter(subject_is_account=True, subject=name).update(subject=_REMOVED_ACCOUNT)
    for entry in Event.objects.filter(account_named=name):
        entry.replace_person(_REMOVED_ACCOUNT)
    for sign_ins in (AccessAttempt, AccessFailureLog, AccessLog):
        sign_ins.objects.filter(username__iexact=name).delete()

    store = SessionStore()
    for session in Session.objects.all():
        if store.decode(session.session_data).get("_auth_user_id") == str(user.pk):
            session.delete()
    user.delete()
