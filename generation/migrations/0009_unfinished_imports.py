"""Turn what an interrupted import left behind its high-water mark into a stage, which hides it until it is swept."""

import secrets
from typing import Any

from django.db import migrations
from django.db.models import Q


def stage_unfinished_imports(apps: Any, schema_editor: Any) -> None:
    Study, Stage, Trial, Call, Item, Question = (
        apps.get_model("foil_generation", name)
        for name in ("Study", "Stage", "Trial", "Call", "Item", "Question")
    )
    for study in Study.objects.exclude(importing_after=None):
        stage = Stage.objects.create(id=secrets.randbits(62) + 1, study_name=study.name)
        trials = Trial.objects.filter(study=study, id__gt=study.importing_after)
        earlier_trials = Trial.objects.filter(study=study, id__lte=study.importing_after)
        Call.objects.filter(id__in=trials.values("call")).update(stage=stage.pk)
        Item.objects.filter(Q(first__in=trials) | Q(second__in=trials)).update(stage=stage.pk)
        Question.objects.filter(study=study).exclude(
            id__in=earlier_trials.values("question")
        ).update(stage=stage.pk)
        trials.update(stage=stage.pk)
        if study.revision_id is None:
            Study.objects.filter(pk=study.pk).update(stage=stage.pk)
    if schema_editor.connection.vendor == "postgresql":
        # A table cannot be altered while checks of its foreign keys are pending.
        schema_editor.connection.check_constraints()


class Migration(migrations.Migration):
    dependencies = [("foil_generation", "0008_stages")]

    operations = [
        migrations.RunPython(stage_unfinished_imports, migrations.RunPython.noop),
        migrations.RemoveField(model_name="study", name="importing_after"),
    ]
