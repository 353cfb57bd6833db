"""Accounts come from links that an admin hands out. There is no open sign-up."""

import secrets
from datetime import timedelta

from django.conf import settings
from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from annotation.rating.invitations import hashed
from persona_site.models import AccountLink, User

LINK_DAYS = 7


def make_link(
    purpose: AccountLink.Purpose,
    role: str = User.Role.ANNOTATOR,
    user: User | None = None,
    made_by: User | None = None,
) -> str:
    """Return a new link's address. Unless it is an invitation, it replaces any like it."""
    if purpose != AccountLink.Purpose.INVITATION:
        AccountLink.objects.filter(purpose=purpose, user=user).delete()
    token = secrets.token_urlsafe(24)
    AccountLink.objects.create(
        secret_hash=hashed(token),
        purpose=purpose,
        role=role,
        user=user,
        made_by=made_by,
        expires_at=timezone.now() + timedelta(LINK_DAYS),
    )
    return settings.FOIL_URL + reverse("welcome", args=[token])


def open_links() -> QuerySet[AccountLink]:
    """Return the links that work. One that an admin made works only while they are an admin."""
    links = AccountLink.objects.filter(expires_at__gt=timezone.now()).exclude(user__is_active=False)
    links = links.filter(Q(made_by=None) | Q(made_by__in=admins()))
    if admins().exists():
        links = links.exclude(purpose=AccountLink.Purpose.FIRST_ADMIN)
    return links


def admins() -> QuerySet[User]:
    """Return the admins whose accounts are enabled."""
    return User.objects.filter(Q(role=User.Role.ADMIN) | Q(is_superuser=True), is_active=True)


def first_admin_link() -> str | None:
    """Return a link that makes an admin's account, if there is no admin."""
    if admins().exists():
        return None
    return make_link(AccountLink.Purpose.FIRST_ADMIN, User.Role.ADMIN)


def make_token(user: User, name: str) -> str:
    """Store a new API token's hash for a user, and return the token."""
    secret = f"foil_{secrets.token_urlsafe(32)}"
    user.tokens.create(name=name, secret_hash=hashed(secret))
    return secret
