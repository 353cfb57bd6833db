"""The site's tables: accounts, the log, uploads and jobs.

A model that sets `in_backups = False` is left out of backups.
"""

import secrets
from typing import Any

from axes.utils import reset as lift_lock
from django.contrib.auth.models import AbstractUser
from django.db import models, transaction


class User(AbstractUser):
    """A person's account."""

    class Role(models.TextChoices):
        """What an account may do: only rate, also work on studies, or everything."""

        ANNOTATOR = "annotator"
        RESEARCHER = "researcher"
        ADMIN = "admin"

    role = models.CharField(max_length=10, choices=Role, default=Role.ANNOTATOR)
    # Signed into each session, so that changing it ends them all.
    session_salt = models.CharField(max_length=32, default="")

    def save(self, *args: Any, **kwargs: Any) -> None:
        """Save the account. A new password, however set, ends the old access and lifts a lock."""
        # Django keeps the plain password here from `set_password` until the next save.
        has_new_password = not self._state.adding and getattr(self, "_password", None) is not None
        with transaction.atomic():
            super().save(*args, **kwargs)
            if has_new_password:
                self.end_access()
                lift_lock(username=self.get_username())

    def get_session_auth_hash(self) -> str:
        """Return what a session must hold to be valid, which changes with the password or salt."""
        return super().get_session_auth_hash() + self.session_salt

    def end_access(self) -> None:
        """End every session and token, and every link that is for this account or made by it."""
        self.session_salt = secrets.token_hex(8)
        self.save(update_fields=["session_salt"])
        self.tokens.all().delete()
        self.links.all().delete()
        self.links_made.all().delete()

    @property
    def is_admin(self) -> bool:
        """Whether the account may do everything."""
        return self.role == self.Role.ADMIN or self.is_superuser

    @property
    def does_research(self) -> bool:
        """Whether the account may work on studies."""
        return self.is_admin or self.role == self.Role.RESEARCHER


class AccountLink(models.Model):
    """A secret link that makes an account, sets its password or signs it in.

    Only its hash is stored.
    """

    class Purpose(models.TextChoices):
        FIRST_ADMIN = "first_admin"
        INVITATION = "invitation"
        NEW_PASSWORD = "new_password"
        SIGN_IN = "sign_in"

    secret_hash = models.CharField(max_length=64, unique=True)
    purpose = models.CharField(max_length=12, choices=Purpose)
    role = models.CharField(max_length=10, choices=User.Role, default=User.Role.ANNOTATOR)
    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="links")
    # The admin on whose authority the link works. Empty for a link that the command printed.
    made_by = models.ForeignKey(User, models.CASCADE, null=True, related_name="links_made")
    expires_at = models.DateTimeField()


class Event(models.Model):
    """An entry in the log of who exported or changed what.

    Names are copied, so that an entry outlives what it is about. The last three fields say whom it
    names, so that a person who withdraws can be taken out of it.
    """

    at = models.DateTimeField(auto_now_add=True)
    actor = models.TextField()
    action = models.TextField()
    subject = models.TextField()
    # Otherwise the subject is a study or a model, whose name may be spelt like an account's.
    subject_is_account = models.BooleanField(default=False)
    # The account's name, or the rater's pseudonym, with which the action ends.
    account_named = models.TextField(default="")
    rater_named = models.TextField(default="")

    @classmethod
    def log(
        cls, actor: object, action: str, subject: object = "", *, account: str = "", rater: str = ""
    ) -> None:
        """Add an entry. With no actor, it was done at the command line.

        Never write a person's name into `action`. Pass their `User` as the subject, or else give
        `account` or `rater`, which is then put at the action's end.
        """
        person = account or rater
        cls.objects.create(
            actor=str(actor or "command line"),
            action=f"{action} {person}" if person else action,
            subject=str(subject),
            subject_is_account=isinstance(subject, User),
            account_named=account,
            rater_named=rater,
        )

    def replace_person(self, replacement: str) -> None:
        """Put other words in place of the account or the rater with which the action ends."""
        person = self.account_named or self.rater_named
        self.action = self.action.removesuffix(person) + replacement
        self.account_named = ""
        self.rater_named = ""
        self.save(update_fields=["action", "account_named", "rater_named"])


class AllowedModel(models.Model):
    """What researchers may call from the site. The command line is not restricted."""

    name = models.CharField(max_length=320, unique=True)


class Token(models.Model):
    """A personal token for the API. Only its hash is stored."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    secret_hash = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)


class Upload(models.Model):
    """A question file from the site. It is in the database so that a backup holds it."""

    name = models.CharField(max_length=200, unique=True)
    content = models.BinaryField()
    studies = models.ManyToManyField("foil_generation.Study", related_name="+")


class SentForm(models.Model):
    """A form that has acted, or is acting, and where it led. It is kept for a day."""

    in_backups = False

    key = models.CharField(max_length=64, unique=True)
    location = models.TextField(null=True)  # noqa: DJ001 (null while the first sending is at work)
    # The cookies that the first answer set, one to a line, so that a repeat gets them too.
    cookies = models.TextField(default="")
    sent_at = models.DateTimeField(auto_now_add=True, db_index=True)


def random_id() -> str:
    """Return an id that nobody can guess."""
    return secrets.token_hex(16)


class Job(models.Model):
    """An operation that was asked for, and later its result.

    A runner leases it for a few seconds at a time, so another can take over if that one dies.
    """

    in_backups = False

    class State(models.TextChoices):
        OPEN = "open"
        DONE = "done"
        FAILED = "failed"

    id = models.CharField(primary_key=True, max_length=32, default=random_id)
    operation = models.CharField(max_length=80)
    title = models.TextField()
    # JSON is kept as text, since jsonb would reorder a rubric's criteria. The request is emptied
    # when the job ends.
    request = models.TextField()
    result = models.TextField(default="")
    # What the page that asked for the job needs in order to show how it ended.
    context = models.TextField(default="{}")
    # Asking again under the same key gives this job, and not a second one. A job with no key has
    # null, since nulls are never equal.
    key = models.CharField(max_length=64, null=True, db_index=True)  # noqa: DJ001
    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    study = models.ForeignKey("foil_generation.Study", models.CASCADE, null=True, related_name="+")
    only_reads = models.BooleanField(default=False)
    # Set if only the site's runner may take it. Such a job stores the addresses of models' servers
    # as its process knows them, and a worker elsewhere may know others.
    needs_the_site = models.BooleanField(default=False)

    state = models.CharField(max_length=6, choices=State, default=State.OPEN)
    # Identifies the current lease. Empty while nobody holds the job.
    token = models.CharField(max_length=32, default="")
    attempts = models.PositiveSmallIntegerField(default=0)
    progress = models.TextField(default="")
    # How long the result is kept once the job has ended.
    kept_seconds = models.FloatField()
    # Seconds since 1970 by the database's clock. `available_at` is the end of the lease, or when
    # the job became due.
    available_at = models.FloatField()
    created_at = models.FloatField()
    ended_at = models.FloatField(null=True)
    expires_at = models.FloatField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["key"], condition=models.Q(state="open"), name="one_open_job_per_key"
            )
        ]
        indexes = [
            models.Index(fields=["created_at"], condition=models.Q(state="open"), name="open_jobs")
        ]

    @property
    def is_open(self) -> bool:
        """Whether the job is waiting or running."""
        return self.state == self.State.OPEN


class StoredFile(models.Model):
    """An upload that a job is to read, or a file that a job has made. Its bytes are in `chunks`."""

    in_backups = False

    id = models.CharField(primary_key=True, max_length=32, default=random_id)
    name = models.TextField()
    content_type = models.TextField(default="")
    size = models.BigIntegerField(default=0)
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    # A job's file lasts as long as the job. An upload has no job, and lasts until it expires.
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="files")
    expires_at = models.FloatField(default=0)


class FileChunk(models.Model):
    """One piece of a stored file's bytes."""

    in_backups = False

    file = models.ForeignKey(StoredFile, models.CASCADE, related_name="chunks", db_index=False)
    number = models.PositiveIntegerField()
    content = models.BinaryField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["file", "number"], name="one_chunk_per_number")
        ]


class JobRunner(models.Model):
    """The last sign of life of a process that takes jobs."""

    in_backups = False

    name = models.CharField(max_length=200, unique=True)
    # True for the runner that `foil serve` starts, and False for a Celery worker's.
    beside_the_site = models.BooleanField()
    seen_at = models.FloatField()


class SigningKey(models.Model):
    """The key that signs sessions where several machines share PostgreSQL. There is one row."""

    in_backups = False

    value = models.TextField()
