"""Programs written against a release keep working."""

from django.apps import apps


def test_celerys_task_and_queues_keep_their_names():
    from persona_site.running.distributed import queue_for, work_task

    assert (work_task.name, queue_for("openai/m"), queue_for("hf/a/b")) == (
        "foil.work",
        "foil.api",
        "foil.local.a4850ba216c4",
    )


def test_a_moved_model_keeps_its_label_in_backups():
    assert apps.get_model("foil_site.TextFeature")._meta.db_table == "foil_site_textfeature"
