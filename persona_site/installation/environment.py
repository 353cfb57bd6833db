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
# Foil's files in FOIL_HOME, which earlier releases left readable. Whatever else is in the folder
# may not be Foil's, so its permissions are left alone.
_KEPT_IN_HOME = ("foil.sqlite3*", "before-upgrade-*", "secret-key*", ".*.lock")


def home() -> Path:
    """Return FOIL_HOME, having made it, closed it to other users and removed half-written files."""
    location = os.environ.get("FOIL_HOME") or platformdirs.user_data_dir("foil")
    folder = Path(location).expanduser().resolve()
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
    """Return the key that signs sessions: FOIL_SECRET_KEY, or else one kept in this folder.

    That one is made on first use.
    """
    chosen_key = os.environ.get("FOIL_SECRET_KEY")
    if chosen_key:
        return chosen_key
    file = folder / "secret-key"
    try:
        if not file.exists():
            _write_new_key(file)
        return file.read_text().strip()
    except OSError as error:
        raise FoilError(
            f"Cannot use {file} ({error.strerror}). Set FOIL_HOME to a folder you can write to."
        ) from None


def _write_new_key(file: Path) -> None:
    """Write a random key to a file, unless another process gets there first."""
    draft = file.with_name(f"{file.name}.{secrets.token_hex(4)}")
    draft.touch(mode=0o600)
    draft.write_text(secrets.token_urlsafe(50))
    try:
        # A link appears whole or not at all, so processes that start together agree on one key.
        os.link(draft, file)
    except FileExistsError:
        pass
    except OSError:
        # Not every file system has links.
        draft.replace(file)
    draft.unlink(missing_ok=True)


def site_url() -> str:
    """Return FOIL_URL with no final slash, or refuse it if it is not a site's address."""
    url = (os.environ.get("FOIL_URL") or DEFAULT_URL).strip().rstrip("/")
    try:
        parts = urlsplit(url)
        is_web_address = parts.scheme in ("http", "https") and parts.hostname
        # Reading the port raises if it is not a valid one.
        if is_web_address and parts.port != 0 and not parts.path:
            return url
    except ValueError:
        pass
    raise FoilError(
        "FOIL_URL must be a site's address with no path, such as https://foil.example.org."
    )


def redis_url() -> str:
    """Return REDIS_URL, with certificates checked unless it says otherwise."""
    url = os.environ.get("REDIS_URL", "")
    # Left to itself, Celery's client would accept any certificate.
    if url.startswith("rediss://") and "ssl_cert_reqs" not in url:
        separator = "&" if "?" in url else "?"
        return f"{url}{separator}ssl_cert_reqs=required"
    return url


def database(folder: Path) -> dict[str, Any]:
    """Return Django's settings for DATABASE_URL, or else for SQLite in this folder."""
    settings: dict[str, Any] = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": folder / "foil.sqlite3",
    }
    url = os.environ.get("DATABASE_URL")
    if url:
        try:
            settings = dict(dj_database_url.parse(url))
        except ValueError:
            settings = {"ENGINE": ""}
    if settings["ENGINE"].endswith("sqlite3"):
        settings["ENGINE"] = "persona_core.sqlite_backend"
        pragmas = "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA cache_size=-32000"
        options: dict[str, Any] = {
            # A deferred transaction that reads and then writes fails at once, whatever the timeout.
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
    return settings | {
        "OPTIONS": options | settings.get("OPTIONS", {}),
        "CONN_MAX_AGE": None,
        # A restart of the server ends every connection.
        "CONN_HEALTH_CHECKS": True,
        # PgBouncer keeps no cursor between transactions.
        "DISABLE_SERVER_SIDE_CURSORS": True,
    }
