from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("foil_judges", "0005_answers_of_any_shape")]

    operations = [migrations.AddField("judge", "check_rounds", models.JSONField(null=True))]
