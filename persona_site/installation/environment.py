"""Reading the environment, with a clear error for each way in which it can be wrong."""

import os
import secrets
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dj_database_url
import platformdirs

from persona_core import files
from persona_core.errors import FoilError

DEFAULT_URL = "http://127.0.0.1:8000"
# Earlier releases left some of these readable. Whatever else is in the folder may not be Foil's.
_KEPT_IN_HOME = ("foil.sqlite3*", "before-upgrade-*", "secret-key*", ".*.lock")


def home() -> Path:
    """Return FOIL_HOME, having made it and closed it to other users."""
    folder = (
        Path(os.environ.get("FOIL_HOME") or platformdirs.user_data_dir("foil"))
        .expanduser()
        .resolve()
    )
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise FoilError(
            f"Cannot use {folder} ({error.strerror}). Set FOIL_HOME to a folder you can write to."
        ) from None
    files.make_private(folder)
    for pattern in _KEPT_IN_HOME:
        for path in folder.glob(pattern):
            files.make_private(path)
    files.remove_abandoned_drafts(folder)
    return folder


def secret_key(folder: Path) -> str:
    if given := os.environ.get("FOIL_SECRET_KEY"):
        return given
    file = folder / "secret-key"
    try:
        if not file.exists():
            # A link appears whole or not at all, so processes that start together agree on one key.
            draft = folder / f"secret-key.{secrets.token_hex(4)}"
            draft.touch(mode=0o600)
            draft.write_text(secrets.token_urlsafe(50))
            try:
                os.link(draft, file)
            except FileExistsError:
                pass
            except OSError:
                draft.replace(file)
            draft.unlink(missing_ok=True)
        return file.read_text().strip()
    except OSError as error:
        raise FoilError(
            f"Cannot use {file} ({error.strerror}). Set FOIL_HOME to a folder you can write to."
        ) from None


def site_url() -> str:
    url = (os.environ.get("FOIL_URL") or DEFAULT_URL).strip().rstrip("/")
    try:
        parts = urlsplit(url)
        if (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
            and not parts.path
        ):
            return url
    except ValueError:
        pass
    raise FoilError(
        "FOIL_URL must be a site's address with no path, such as https://foil.example.org."
    )


def redis_url() -> str:
    """Left to itself, Celery's client would accept any certificate."""
    url = os.environ.get("REDIS_URL", "")
    if url.startswith("rediss://") and "ssl_cert_reqs" not in url:
        return f"{url}{'&' if '?' in url else '?'}ssl_cert_reqs=required"
    return url


def database(folder: Path) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": folder / "foil.sqlite3",
    }
    if url := os.environ.get("DATABASE_URL"):
        try:
            settings = dict(dj_database_url.parse(url))
        except ValueError:
            settings = {"ENGINE": ""}
    if settings["ENGINE"].endswith("sqlite3"):
        settings["ENGINE"] = "persona_core.sqlite_backend"
        # A deferred transaction that reads and then writes fails at once, whatever the timeout.
        pragmas = "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA cache_size=-32000"
        options: dict[str, Any] = {
            "transaction_mode": "IMMEDIATE",
            "timeout": 120,
            "init_command": pragmas,
        }
    elif settings["ENGINE"].endswith("postgresql"):
        options = {
            "connect_timeout": 5,
            "keepalives_idle": 10,
            "keepalives_interval": 5,
            "keepalives_count": 3,
        }
    else:
        raise FoilError("DATABASE_URL must look like postgres://USER:PASSWORD@HOST/NAME.")
    # A restart of the server ends every connection, and PgBouncer keeps no cursor between transactions.
    kept = {"CONN_HEALTH_CHECKS": True, "DISABLE_SERVER_SIDE_CURSORS": True}
    return settings | {
        "OPTIONS": options | settings.get("OPTIONS", {}),
        "CONN_MAX_AGE": None,
        **kept,
    }
