"""Programs written against a release keep working."""

import importlib

import pytest
from django.apps import apps

from tests.support.released import RELEASE_1


def test_every_module_of_the_first_release_still_imports():
    modules = [importlib.import_module(name) for name in (RELEASE_1 / "modules.txt").read_text().split()]
    assert len(modules) > 200


def test_an_old_path_gives_the_very_same_module():
    from generation import errors as old
    from persona_core import errors as new

    assert old is new and new.__spec__.name == "persona_core.errors"


def test_a_name_that_never_existed_is_still_missing():
    with pytest.raises(ImportError):
        from judges.calibration import nothing  # noqa: F401
    with pytest.raises(ImportError):
        import persona_site.reports.nothing  # noqa: F401


def test_celerys_task_and_queues_keep_their_names():
    from persona_site.running.distributed import queue_for, work_task

    assert (work_task.name, queue_for("openai/m"), queue_for("hf/a/b")) == (
        "foil.work",
        "foil.api",
        "foil.local.a4850ba216c4",
    )


def test_a_moved_model_keeps_its_label_in_backups():
    assert apps.get_model("foil_site.TextFeature")._meta.db_table == "foil_site_textfeature"
