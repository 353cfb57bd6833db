"""Who is asking, and what they may do."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import IO, Concatenate, ParamSpec, TypeVar

from django.db.models import QuerySet

from generation.models import Study
from persona_core.errors import FoilError, suggest
from persona_site.accounts.access import studies_of
from persona_site.jobs import files, queue
from persona_site.models import Event, Job, StoredFile, User

P = ParamSpec("P")
R = TypeVar("R")


class NotAllowed(FoilError):
    """The actor lacks the right to do this."""

    code = "not_allowed"


class NoSuchStudy(FoilError):
    """There is no study of that name which the actor can open."""

    code = "no_such_study"


@dataclass(frozen=True)
class Actor:
    """Whoever asks for an operation.

    With no user, it is someone at the machine itself, who has its keys and files and so may do
    anything.
    """

    name: str
    user: User | None = None
    # The background job in which the operation runs, or None if it was called directly.
    job: Job | None = None

    @classmethod
    def of(cls, user: object) -> "Actor":
        """Return the actor for a signed-in user."""
        assert isinstance(user, User)
        return cls(str(user), user)

    @property
    def on_site(self) -> bool:
        """Whether the request came through the site or the API."""
        return self.user is not None

    @property
    def is_admin(self) -> bool:
        """Whether the actor has an admin's rights."""
        return self.user is None or self.user.is_admin

    @property
    def studies(self) -> QuerySet[Study]:
        """The studies that the actor may open."""
        if self.user:
            return studies_of(self.user)
        return Study.objects.exclude(revision=None).select_related("revision")

    def owns(self, study: Study) -> bool:
        """Tell whether the actor has an owner's rights over a study, as any admin does."""
        return self.is_admin or study.owner == self.user

    def require_admin(self) -> None:
        """Refuse anyone but an admin."""
        if not self.is_admin:
            raise NotAllowed("Only an admin can do that.")

    def require_owner(self, study: Study) -> None:
        """Refuse anyone but the study's owner or an admin."""
        if not self.owns(study):
            raise NotAllowed(f"Only the owner of '{study.name}', or an admin, can do that.")

    def require_available_name(self, name: str) -> None:
        """Refuse a study's name if it belongs to a study that the actor may not open."""
        if self.user is None:
            return
        others = Study.objects.filter(name=name).exclude(owner=self.user)
        if others.exclude(id__in=self.studies).exists():
            raise FoilError(f"The name '{name}' is taken. Choose another.")

    def log(self, action: str, subject: object = "", *, account: str = "", rater: str = "") -> None:
        """Write in the log that the actor did this.

        A person is never named in `action`. Pass their `User` as the subject, or else give their
        `account` name or their pseudonym as a `rater`, so that it can be erased.
        """
        Event.log(self.name, action, subject, account=account, rater=rater)

    def record_result(self, result: R, study: Study | None = None) -> R:
        """Store an operation's result with its job, if it has one, and return the result.

        Call it in the transaction of the last write. `study` is one that the operation has made,
        so that the result goes when that study is deleted.
        """
        if self.job:
            queue.finish(self.job, result, study)
        return result

    def keep_file(self, name: str, content_type: str, content: IO[bytes]) -> StoredFile:
        """Store a file as part of a job's result."""
        assert self.job is not None
        return files.store_result(self.job, name, content_type, content)


COMMAND_LINE = Actor("command line")
PYTHON = Actor("Python")


def open_study(actor: Actor, name: str) -> Study:
    """Return the study of this name, if the actor may see it."""
    study = actor.studies.filter(name=name).first()
    if study:
        return study
    names = list(actor.studies.values_list("name", flat=True))
    hint = suggest(name, names) if names else "Run or import one first."
    raise NoSuchStudy(f"There is no study '{name}'. {hint}")


def requires_study_access(
    operation: Callable[Concatenate[Actor, Study, P], R],
) -> Callable[Concatenate[Actor, Study, P], R]:
    """Restrict an operation to a study's owner, those it is shared with, and admins."""

    @wraps(operation)
    def checked(actor: Actor, study: Study, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Run the operation if the study is still there, and the actor may open it."""
        if not Study.objects.filter(pk=study.pk).exclude(revision=None).exists():
            raise FoilError("Nothing was changed: the study has been deleted.")
        if not actor.is_admin and not actor.studies.filter(pk=study.pk).exists():
            raise NotAllowed(f"'{study.name}' has not been shared with you.")
        return operation(actor, study, *args, **kwargs)

    return checked
