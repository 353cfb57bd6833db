"""Text that only one browser can read back.

A message may hold a link or a token that is shown once, and it waits in the session until the next
page. So it is encrypted with a key that is in the browser's cookie and is stored nowhere else.
"""

import re
from collections.abc import Callable
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.contrib.messages.storage.session import SessionStorage
from django.http import HttpRequest, HttpResponse

COOKIE = "foil_key"
# Where a key that was just made waits in `request.META`, for `KeyCookie` to send.
_NEW_KEY = "foil.new_key"
_FORM_OF_A_KEY = re.compile(r"[A-Za-z0-9_-]{43}")


def key_of(request: HttpRequest) -> str:
    """Return the browser's key. If it has none, make one, which the response will carry."""
    key = request.COOKIES.get(COOKIE, "")
    if _FORM_OF_A_KEY.fullmatch(key):
        return key
    # A cookie would need quotes around the final "=", so `seal` and `unseal` put it back.
    return str(request.META.setdefault(_NEW_KEY, Fernet.generate_key().decode().rstrip("=")))


def seal(key: str, text: str) -> str:
    """Encrypt a text with a browser's key."""
    return Fernet(f"{key}=").encrypt(text.encode()).decode()


def unseal(key: str, sealed: str) -> str | None:
    """Return the text, or None if it was not sealed with this key."""
    try:
        return Fernet(f"{key}=").decrypt(sealed.encode()).decode()
    except InvalidToken:
        return None


class KeyCookie:
    """Middleware that hands a new key to the browser."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        """Answer the request, and set the cookie if a key was made meanwhile."""
        response = self._get_response(request)
        if _NEW_KEY in request.META:
            key = request.META[_NEW_KEY]
            response.set_cookie(
                COOKIE, key, secure=settings.SESSION_COOKIE_SECURE, httponly=True, samesite="Lax"
            )
        return response


class SealedMessages(SessionStorage):
    """Django's store of messages in the session, with the messages encrypted."""

    def serialize_messages(self, messages: Any) -> str:
        """Encrypt the messages that are to wait for the next page."""
        return seal(key_of(self.request), super().serialize_messages(messages))

    def deserialize_messages(self, data: Any) -> Any:
        """Decrypt the waiting messages. Any that another key sealed are dropped."""
        # Asked for even with no message, so that a page with a form hands out the key before the
        # form is sent.
        key = key_of(self.request)
        return super().deserialize_messages(unseal(key, data) if data else None)
