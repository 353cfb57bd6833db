import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("foil_generation", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="grade",
            name="author",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="probe",
            name="call",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="probes",
                to="foil_generation.call",
            ),
        ),
        migrations.AddField(
            model_name="probe",
            name="revision",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="probes",
                to="foil_generation.revision",
            ),
        ),
        migrations.AddField(
            model_name="study",
            name="owner",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="own_studies",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="study",
            name="revision",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="foil_generation.revision",
            ),
        ),
        migrations.AddField(
            model_name="study",
            name="shared_with",
            field=models.ManyToManyField(
                related_name="shared_studies", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="revision",
            name="study",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="revisions",
                to="foil_generation.study",
            ),
        ),
        migrations.AddField(
            model_name="question",
            name="study",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="questions",
                to="foil_generation.study",
            ),
        ),
        migrations.AddField(
            model_name="notice",
            name="study",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="notices",
                to="foil_generation.study",
            ),
        ),
        migrations.AddField(
            model_name="item",
            name="study",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="items",
                to="foil_generation.study",
            ),
        ),
        migrations.AddField(
            model_name="condition",
            name="study",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="conditions",
                to="foil_generation.study",
            ),
        ),
        migrations.AddField(
            model_name="call",
            name="study",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="calls",
                to="foil_generation.study",
            ),
        ),
        migrations.AddField(
            model_name="trial",
            name="call",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="trials",
                to="foil_generation.call",
            ),
        ),
        migrations.AddField(
            model_name="trial",
            name="condition",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="trials",
                to="foil_generation.condition",
            ),
        ),
        migrations.AddField(
            model_name="trial",
            name="question",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="trials",
                to="foil_generation.question",
            ),
        ),
        migrations.AddField(
            model_name="trial",
            name="study",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="trials",
                to="foil_generation.study",
            ),
        ),
        migrations.AddField(
            model_name="probe",
            name="trial",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="probes",
                to="foil_generation.trial",
            ),
        ),
        migrations.AddField(
            model_name="item",
            name="first",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="foil_generation.trial",
            ),
        ),
        migrations.AddField(
            model_name="item",
            name="second",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="foil_generation.trial",
            ),
        ),
        migrations.AddField(
            model_name="grade",
            name="trial",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="grades",
                to="foil_generation.trial",
            ),
        ),
        migrations.AddField(
            model_name="usage",
            name="study",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="usage",
                to="foil_generation.study",
            ),
        ),
        migrations.AddConstraint(
            model_name="revision",
            constraint=models.UniqueConstraint(
                fields=("study", "key"), name="one_revision_per_key"
            ),
        ),
        migrations.AddIndex(
            model_name="question",
            index=models.Index(fields=["study", "position"], name="questions_in_order"),
        ),
        migrations.AddConstraint(
            model_name="question",
            constraint=models.UniqueConstraint(
                fields=("study", "key"), name="one_question_per_key"
            ),
        ),
        migrations.AddConstraint(
            model_name="notice",
            constraint=models.UniqueConstraint(
                fields=("study", "text"), name="one_notice_per_text"
            ),
        ),
        migrations.AddIndex(
            model_name="condition",
            index=models.Index(fields=["study", "model", "position"], name="conditions_in_order"),
        ),
        migrations.AddConstraint(
            model_name="condition",
            constraint=models.UniqueConstraint(
                fields=("study", "key"), name="one_condition_per_key"
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("state", "open")),
                fields=["study", "model", "id"],
                name="open_calls",
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("state", "failed")), fields=["study", "id"], name="failed_calls"
            ),
        ),
        migrations.AddConstraint(
            model_name="call",
            constraint=models.UniqueConstraint(fields=("study", "key"), name="one_call_per_key"),
        ),
        migrations.AddIndex(
            model_name="trial",
            index=models.Index(
                condition=models.Q(("state", "waiting")),
                fields=["study", "id"],
                name="waiting_trials",
            ),
        ),
        migrations.AddIndex(
            model_name="trial",
            index=models.Index(
                condition=models.Q(("state", "failed")),
                fields=["study", "id"],
                name="failed_trials",
            ),
        ),
        migrations.AddConstraint(
            model_name="trial",
            constraint=models.UniqueConstraint(
                fields=("condition", "question", "repeat"), name="one_trial_each"
            ),
        ),
        migrations.AddConstraint(
            model_name="probe",
            constraint=models.UniqueConstraint(
                fields=("revision", "trial"), name="one_probe_per_trial"
            ),
        ),
        migrations.AddConstraint(
            model_name="item",
            constraint=models.UniqueConstraint(fields=("study", "key"), name="one_item_per_key"),
        ),
        migrations.AddConstraint(
            model_name="item",
            constraint=models.UniqueConstraint(
                fields=("first", "second"), name="one_item_per_pair"
            ),
        ),
        migrations.AddConstraint(
            model_name="item",
            constraint=models.UniqueConstraint(
                condition=models.Q(("second", None)), fields=("first",), name="one_item_per_single"
            ),
        ),
        migrations.AddConstraint(
            model_name="grade",
            constraint=models.UniqueConstraint(
                condition=models.Q(("current", True)), fields=("trial",), name="one_current_grade"
            ),
        ),
        migrations.AddConstraint(
            model_name="usage",
            constraint=models.UniqueConstraint(
                fields=("study", "model"), name="one_usage_per_model"
            ),
        ),
    ]
