"""Foil's settings, cut off from the developer's own installation and keys."""

import atexit
import os
import shutil
import tempfile

for name in [name for name in os.environ if name.endswith(("_API_KEY", "_BASE_URL"))]:
    del os.environ[name]
for name in ("DATABASE_URL", "REDIS_URL", "FOIL_URL", "FOIL_SECRET_KEY"):
    os.environ.pop(name, None)
os.environ["FOIL_HOME"] = tempfile.mkdtemp(prefix="foil-tests-")
atexit.register(shutil.rmtree, os.environ["FOIL_HOME"], ignore_errors=True)

from persona_site.settings import *  # noqa: E402, F403
from persona_site.settings import DATABASES, FOIL_HOME  # noqa: E402

# A file, since workers in threads need connections of their own.
DATABASES["default"]["TEST"] = {"NAME": FOIL_HOME / "test.sqlite3"}
DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
