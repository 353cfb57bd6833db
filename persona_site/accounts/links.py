"""Making account links and API tokens. There is no open sign-up: admins hand out links."""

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
    """Store a new link and return its address.

    `user` is the existing account that it is for, and `role` the role of an account that it makes.
    Unless it is an invitation, earlier links with the same purpose and user are deleted.
    """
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
    """Return the links that work: unexpired, and not for a disabled account.

    One that an admin made works only while they are an admin. The link that makes the first admin
    works only while there is none.
    """
    links = AccountLink.objects.filter(expires_at__gt=timezone.now()).exclude(user__is_active=False)
    links = links.filter(Q(made_by=None) | Q(made_by__in=admins()))
    if admins().exists():
        links = links.exclude(purpose=AccountLink.Purpose.FIRST_ADMIN)
    return links


def admins() -> QuerySet[User]:
    """Return the admins whose accounts are enabled."""
    return User.objects.filter(Q(role=User.Role.ADMIN) | Q(is_superuser=True), is_active=True)


def first_admin_link() -> str | None:
    """Make and return a link that creates an admin's account, or None if there is an admin."""
    if admins().exists():
        return None
    return make_link(AccountLink.Purpose.FIRST_ADMIN, User.Role.ADMIN)


def make_token(user: User, name: str) -> str:
    """Store a new API token's hash for a user, and return the token."""
    secret = f"foil_{secrets.token_urlsafe(32)}"
    user.tokens.create(name=name, secret_hash=hashed(secret))
    return secret
