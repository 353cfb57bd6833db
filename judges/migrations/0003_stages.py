from django.db import migrations

import generation.models.stages


class Migration(migrations.Migration):
    dependencies = [("foil_judges", "0002_criteria"), ("foil_generation", "0008_stages")]

    operations = [generation.models.stages.add_stage_column(name) for name in ("judge", "verdict")]
