"""A withdrawal takes a person out of the log, whichever release wrote the entries."""

import pytest

from annotation.models import Rater
from persona_site.models import Event, User
from persona_site.operations import administration, raters, studies
from persona_site.operations.actors import Actor
from tests.support.commands import command
from tests.support.studies import campaign_on, imported, pair_rows


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("is_upgraded", [False, True])
def test_a_withdrawal_takes_only_that_person_out_of_the_log(tmp_path, is_upgraded):
    study = imported(tmp_path, pair_rows(3))
    campaign = campaign_on(study)
    admin = Actor.of(User.objects.create(username="boss", role="admin"))
    # The account is named like the study, and the other account's name ends in the same way.
    user = User.objects.create(username="sums", role="researcher")
    User.objects.create(username="more-sums", role="researcher")
    leaver = Rater.objects.create(campaign=campaign, user=user)
    stayer = Rater.objects.create(campaign=campaign)
    Event.objects.all().delete()

    studies.share_study(admin, study, "sums")
    studies.share_study(admin, study, "more-sums")
    studies.share_study(admin, study, "sums", stop=True)
    administration.password_link(admin, user)
    administration.revoke_token(admin, user, 1)
    administration.change_account(admin, user, role="annotator")
    Event.log(user, "made a token")
    raters.set_label(admin, study, leaver, "first")
    raters.set_label(admin, study, stayer, "second")
    if is_upgraded:
        command("migrate", "foil_site", "0005")
        command("migrate")
    raters.withdraw(admin, study, leaver, erase=True, confirmed_handle=leaver.handle)

    assert list(Event.objects.order_by("id").values_list("actor", "action", "subject")) == [
        ("boss", "shared with a removed account", "sums"),
        ("boss", "shared with more-sums", "sums"),
        ("boss", "stopped sharing with a removed account", "sums"),
        ("boss", "made a password link for", "a removed account"),
        ("boss", "revoked a token of", "a removed account"),
        ("boss", "set to annotator, active:", "a removed account"),
        ("a removed account", "made a token", ""),
        ("boss", f"campaign {campaign.pk}: label a rater", "sums"),
        ("boss", f"campaign {campaign.pk}: label {stayer.pseudonym}", "sums"),
        ("boss", f"campaign {campaign.pk}: erase a rater", "sums"),
    ]
    assert set(Event.objects.values_list("account_named", "rater_named")) == {
        ("", ""),
        ("more-sums", ""),
        ("", stayer.pseudonym),
    }
