"""The light commands load no library that they do not use."""

import re

from tests.support import planted

HEAVY = {
    "aiohttp",
    "celery",
    "cryptography",
    "django.db.migrations.executor",
    "huggingface_hub",
    "jinja2",
    "markdown_it",
    "matplotlib",
    "ninja",
    "numpy",
    "openai",
    "pandas",
    "psycopg",
    "pyarrow",
    "rich",
    "ruamel.yaml",
    "scipy",
    "sklearn",
    "torch",
    "yaml",
}


def test_the_light_commands_import_no_heavy_library(foil, scripted):
    foil.use(scripted(planted.script))
    foil.run("run", planted.write_study(foil.folder, questions=2))
    foil.forked = False
    foil.env["PYTHONPROFILEIMPORTTIME"] = "1"

    for command in ("status", "status sums", "pause sums", "cancel sums"):
        done = foil.run(*command.split())
        imported = set(re.findall(r"^import time:.*\| +(\S+)$", done.stderr, re.MULTILINE))
        assert "finished" in done.stdout
        assert "pydantic" in imported
        assert not imported & HEAVY, command
