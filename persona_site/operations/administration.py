"""People, tokens and the models that the site may call."""

from generation.backends.names import check_name
from persona_core.errors import FoilError
from persona_site.accounts import links
from persona_site.models import AccountLink, AllowedModel, User
from persona_site.operations import gate, samples
from persona_site.operations.actors import Actor
from persona_site.operations.registry import Effect, operation
from persona_site.operations.samples import Sample


@operation(Effect.WRITES, Sample(model="openai/writer", allowed=False))
def set_allowed(actor: Actor, model: str, *, allowed: bool) -> None:
    """Add a model to those that the site may call, or withdraw it and pause its studies."""
    actor.require_admin()
    check_name(model)
    if allowed:
        AllowedModel.objects.get_or_create(name=model)
    else:
        AllowedModel.objects.filter(name=model).delete()
        gate.stop_calling(model)
    actor.log("allowed the model" if allowed else "withdrew the model", model)


@operation(Effect.WRITES, Sample(role="researcher"))
def invite_person(actor: Actor, role: str) -> str:
    """Return a link with which someone can make an account that has this role."""
    actor.require_admin()
    link = links.make_link(AccountLink.Purpose.INVITATION, _validate_role(role), made_by=actor.user)
    actor.log(f"invited a new {role}")
    return link


@operation(Effect.WRITES, Sample(number=1))
def withdraw_invitation(actor: Actor, number: int) -> None:
    """Delete the invitation, or other account link, whose id is `number`."""
    actor.require_admin()
    link = AccountLink.objects.filter(pk=number).first()
    if link is None:
        return
    link.delete()
    if link.user:
        actor.log("withdrew a link for", link.user)
    else:
        actor.log("withdrew an invitation")


@operation(Effect.WRITES, Sample(user=samples.RESEARCHER))
def password_link(actor: Actor, user: User) -> str:
    """Return a link with which a user can set a new password."""
    actor.require_admin()
    if not user.is_active:
        raise FoilError(
            f"The account '{user}' is disabled, so a link would not work. Enable it first."
        )
    actor.log("made a password link for", user)
    return links.make_link(AccountLink.Purpose.NEW_PASSWORD, user=user, made_by=actor.user)


@operation(Effect.WRITES, Sample(user=samples.RESEARCHER, active=False))
def change_account(
    actor: Actor, user: User, *, role: str | None = None, active: bool | None = None
) -> None:
    """Change another person's role, or enable or disable their account. None changes nothing.

    Enabling or disabling ends their sessions, tokens and links.
    """
    actor.require_admin()
    if user == actor.user:
        raise FoilError(
            "Another admin has to change your own account, so that there is always one."
        )
    if role is not None:
        user.role = _validate_role(role)
        user.is_superuser = False
    if active not in (None, user.is_active):
        user.is_active = bool(active)
        user.end_access()
    if not user.is_admin:
        # Deleted, so that they do not come back to life if the person is made an admin again.
        user.links_made.all().delete()
    user.save()
    actor.log(f"set to {user.role}, {'active' if user.is_active else 'disabled'}:", user)


@operation(Effect.WRITES, Sample(user=samples.RESEARCHER, number=1))
def revoke_token(actor: Actor, user: User, number: int) -> None:
    """Delete the API token of a user whose id is `number`."""
    actor.require_admin()
    user.tokens.filter(pk=number).delete()
    actor.log("revoked a token of", user)


def _validate_role(role: str) -> str:
    """Return the role, or refuse it if there is no such role."""
    if role not in User.Role.values:
        raise FoilError("Choose a role.")
    return role
