"""Finding the researcher whose API token a request bears."""

from django.http import HttpRequest
from ninja.security import HttpBearer

from annotation.rating.invitations import hashed
from persona_site.models import User


class PersonalToken(HttpBearer):
    """The API's way of signing in: a researcher's token in the Authorization header."""

    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        """Return the active researcher who has this token, and make them the request's user."""
        user = User.objects.filter(tokens__secret_hash=hashed(token), is_active=True).first()
        if user and user.does_research:
            request.user = user
            return user
        return None
