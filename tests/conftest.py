import gc
import os
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from django.conf import settings
from django.db.models.signals import post_migrate
from filelock import FileLock

from persona_reports import charts
from tests.support import drawing, services
from tests.support.installation import Installation
from tests.support.scripted_server import ScriptedServer


def pytest_configure():
    # As in the `foil` command.
    # At Python's usual pace, looking for garbage takes a fifth of the time.
    gc.set_threshold(50_000, 10, 10)
    # Django would store its permissions again after each test. No installation of Foil has them.
    post_migrate.receivers.clear()


def pytest_collection_finish():
    # The imported modules stay to the end, so they need not be searched for garbage.
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def charts_drawn_once():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(charts, "render", drawing.remembering(charts.render))
        yield


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("FOIL_REFERENCE_DATA")
    if not folder or not Path(folder).is_dir():
        services.unavailable("FOIL_REFERENCE_DATA does not name the folder of public data sets")
    return Path(folder).resolve()


@pytest.fixture
def scripted(monkeypatch):
    """Starts a scripted server, and points this process's openai/ models at it."""
    servers = []

    def start(script, **options):
        servers.append(server := ScriptedServer(script, **options))
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-scripted-secret")
        return server

    yield start
    for server in servers:
        server.close()


@pytest.fixture(scope="session")
def postgres():
    server = services.Postgres()
    yield server
    server.close()


@pytest.fixture
def redis():
    server = services.Redis()
    yield server
    server.close()


@pytest.fixture(scope="session")
def migrated_home(tmp_path_factory, worker_id):
    """A new FOIL_HOME to copy.

    Migrating takes seconds, so one of pytest's processes does it for all.
    """
    shared = tmp_path_factory.getbasetemp()
    if worker_id != "master":
        shared = shared.parent
    with FileLock(shared / "home.lock"):
        if not (shared / "home").exists():
            installation = Installation(tmp_path_factory.mktemp("migrated"))
            installation.run("status")
            (installation.folder / "home").rename(shared / "home")
    return shared / "home"


@pytest.fixture(scope="session")
def django_db_modify_db_settings(migrated_home):
    """Start the database of the tests that run in this process as a copy."""
    shutil.copy(migrated_home / "foil.sqlite3", settings.DATABASES["default"]["TEST"]["NAME"])


@pytest.fixture(scope="session")
def django_db_keepdb():
    """Have Django use that copy, and not make a database afresh."""
    return True


@pytest.fixture(scope="session")
def migrated_database(postgres, tmp_path_factory):
    url = postgres.new_database()
    installation = Installation(tmp_path_factory.mktemp("migrated"), forked=True, DATABASE_URL=url)
    installation.run("status")
    # Each copy gets the key of the first installation to use it.
    installation.sql("DELETE FROM foil_site_signingkey")
    installation.close()
    return url


@pytest.fixture
def database_url(postgres, migrated_database):
    """The address of a new PostgreSQL database, which has Foil's tables and no rows."""
    return postgres.new_database(like=migrated_database)


@pytest.fixture
def foil(tmp_path, migrated_home):
    shutil.copytree(migrated_home, tmp_path / "home")
    installation = Installation(tmp_path, forked=True)
    yield installation
    installation.close()


@pytest.fixture(params=["sqlite", "postgresql"])
def foil_on_each_database(request, foil):
    if request.param == "postgresql":
        foil.env["DATABASE_URL"] = request.getfixturevalue("database_url")
    return foil


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = services.launch_chromium(playwright)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """A page that fails its test on any script error or breach of the content security policy."""
    from playwright.sync_api import Error

    context, problems = browser.new_context(viewport={"width": 1366, "height": 768}), []
    opened = context.new_page()
    opened.on("pageerror", lambda error: problems.append(str(error)))
    opened.on(
        "console",
        lambda message: "Content Security" in message.text and problems.append(message.text),
    )
    yield opened
    seen = list(problems)
    # Closing a context has no time limit, and Chromium now and then never answers.
    # Closing the browser has one.
    for each in context.pages:
        with suppress(Error):
            each.goto("about:blank", timeout=5000)
    assert not seen
