"""Django's sessions, read by plain SQL, since every rating needs one."""

from django.contrib.sessions.backends import db
from django.contrib.sessions.models import Session
from django.utils import timezone

from persona_core import statements


class SessionStore(db.SessionStore):
    """Django's store of sessions, with a quicker read.

    The class's name salts each session's signature, so renaming it would sign everybody out.
    """

    def _get_session_from_db(self) -> Session | None:
        """Return the session's row, or forget its key if it is gone or has expired."""
        stored = statements.one(Session, "session_key = %s", self.session_key)
        if stored and stored.expire_date > timezone.now():
            return stored
        self._session_key = None
        return None
