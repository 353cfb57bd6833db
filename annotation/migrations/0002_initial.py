import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("foil_annotation", "0001_initial"),
        ("foil_generation", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="adjudication",
            name="author",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="adjudication",
            name="item",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="adjudications",
                to="foil_generation.item",
            ),
        ),
        migrations.AddField(
            model_name="campaign",
            name="rubric",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="foil_generation.rubric",
            ),
        ),
        migrations.AddField(
            model_name="campaign",
            name="study",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="campaigns",
                to="foil_generation.study",
            ),
        ),
        migrations.AddField(
            model_name="adjudication",
            name="campaign",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="adjudications",
                to="foil_annotation.campaign",
            ),
        ),
        migrations.AddField(
            model_name="consenttext",
            name="campaign",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="consent_texts",
                to="foil_annotation.campaign",
            ),
        ),
        migrations.AddField(
            model_name="consent",
            name="text",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="foil_annotation.consenttext",
            ),
        ),
        migrations.AddField(
            model_name="control",
            name="campaign",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="controls",
                to="foil_annotation.campaign",
            ),
        ),
        migrations.AddField(
            model_name="rater",
            name="campaign",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="raters",
                to="foil_annotation.campaign",
            ),
        ),
        migrations.AddField(
            model_name="rater",
            name="user",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="raters",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="consent",
            name="rater",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="consents",
                to="foil_annotation.rater",
            ),
        ),
        migrations.AddField(
            model_name="rating",
            name="item",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="ratings",
                to="foil_generation.item",
            ),
        ),
        migrations.AddField(
            model_name="rating",
            name="rater",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="ratings",
                to="foil_annotation.rater",
            ),
        ),
        migrations.AddField(
            model_name="sampled",
            name="campaign",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="sample",
                to="foil_annotation.campaign",
            ),
        ),
        migrations.AddField(
            model_name="sampled",
            name="item",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="sampled",
                to="foil_generation.item",
            ),
        ),
        migrations.AddField(
            model_name="seat",
            name="campaign",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="seats",
                to="foil_annotation.campaign",
            ),
        ),
        migrations.AddField(
            model_name="seat",
            name="item",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="foil_generation.item",
            ),
        ),
        migrations.AddField(
            model_name="seat",
            name="rater",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="seats",
                to="foil_annotation.rater",
            ),
        ),
        migrations.AddField(
            model_name="turn",
            name="control",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="foil_annotation.control",
            ),
        ),
        migrations.AddField(
            model_name="turn",
            name="item",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="foil_generation.item",
            ),
        ),
        migrations.AddField(
            model_name="turn",
            name="rater",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="turns",
                to="foil_annotation.rater",
            ),
        ),
        migrations.AddConstraint(
            model_name="consenttext",
            constraint=models.UniqueConstraint(
                fields=("campaign", "version"), name="one_text_per_version"
            ),
        ),
        migrations.AddConstraint(
            model_name="rater",
            constraint=models.UniqueConstraint(
                fields=("campaign", "user"), name="one_rater_per_user"
            ),
        ),
        migrations.AddConstraint(
            model_name="rater",
            constraint=models.UniqueConstraint(
                condition=models.Q(("prolific_id", ""), _negated=True),
                fields=("campaign", "prolific_id"),
                name="one_rater_per_participant",
            ),
        ),
        migrations.AddConstraint(
            model_name="consent",
            constraint=models.UniqueConstraint(
                fields=("rater", "text"), name="one_consent_per_text"
            ),
        ),
        migrations.AddConstraint(
            model_name="rating",
            constraint=models.UniqueConstraint(
                condition=models.Q(("current", True)),
                fields=("rater", "item"),
                name="one_current_rating",
            ),
        ),
        migrations.AddConstraint(
            model_name="sampled",
            constraint=models.UniqueConstraint(fields=("campaign", "item"), name="sampled_once"),
        ),
        migrations.AddIndex(
            model_name="seat",
            index=models.Index(
                condition=models.Q(("leased_until", None)),
                fields=["campaign", "round", "id"],
                name="untouched_seats",
            ),
        ),
        migrations.AddIndex(
            model_name="seat",
            index=models.Index(
                condition=models.Q(("filled", False), ("leased_until__isnull", False)),
                fields=["campaign", "round", "id"],
                name="leased_seats",
            ),
        ),
        migrations.AddConstraint(
            model_name="seat",
            constraint=models.UniqueConstraint(
                fields=("campaign", "item", "number"), name="one_seat_per_number"
            ),
        ),
        migrations.AddConstraint(
            model_name="seat",
            constraint=models.UniqueConstraint(
                fields=("campaign", "item", "rater"), name="one_seat_per_rater"
            ),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(fields=["rater", "item"], name="turns_by_item"),
        ),
        migrations.AddConstraint(
            model_name="turn",
            constraint=models.UniqueConstraint(
                fields=("rater", "number"), name="one_turn_per_number"
            ),
        ),
    ]
