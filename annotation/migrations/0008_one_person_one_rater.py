import re
from typing import Any

from django.db import migrations, models


def join_places(apps: Any, schema_editor: Any) -> None:
    """Give each person's places in a study the pseudonym of their first, and mark the twins among them."""
    raters = apps.get_model("foil_annotation", "Rater").objects
    campaigns = apps.get_model("foil_annotation", "Campaign").objects.in_bulk()
    people: list[list[Any]] = []
    places_by_name: dict[tuple[Any, ...], list[Any]] = {}
    for rater in raters.order_by("id").only(
        "campaign", "user", "prolific_id", "imported_name", "handle"
    ):
        study = campaigns[rater.campaign_id].study_id
        is_numbered = re.fullmatch(
            r"[A-Za-z]|(?!rater-[0-9a-f]{12})[A-Za-z _#-]*[0-9]{1,3}", rater.imported_name
        )
        names = [
            (study, "account", rater.user_id),
            (study, "prolific", rater.prolific_id),
            (study, "name", "" if is_numbered else rater.imported_name),
            (study, "name", f"rater-{rater.handle}"),
        ]
        names = [name for name in names if name[2]]
        places = next((places_by_name[name] for name in names if name in places_by_name), [])
        if not places:
            people.append(places)
        places.append(rater)
        places_by_name.update(dict.fromkeys(names, places))

    joined = []
    for places in people:
        if len(places) > 1:
            _join(places, campaigns)
            joined += places
    raters.bulk_update(joined, ["person", "twin_key"], batch_size=200)


def _join(places: list[Any], campaigns: dict[int, Any]) -> None:
    first = places[0]
    is_pseudonym = re.fullmatch(r"rater-[0-9a-f]{12}", first.imported_name)
    for place in places:
        place.person = first.imported_name if is_pseudonym else f"rater-{first.handle}"
        shown = _what_is_shown(campaigns[place.campaign_id])
        twins = [other for other in places if _what_is_shown(campaigns[other.campaign_id]) == shown]
        place.twin_key = twins[0].pk if len(twins) > 1 else None


def _what_is_shown(campaign: Any) -> tuple[Any, ...]:
    return (
        campaign.rubric_id,
        sorted(campaign.masked_terms),
        campaign.masking if campaign.masked_terms else None,
    )


class Migration(migrations.Migration):
    dependencies = [("foil_annotation", "0007_stages")]

    operations = [
        migrations.AddField(
            model_name="rater", name="person", field=models.CharField(default="", max_length=18)
        ),
        migrations.AddField(
            model_name="rater", name="twin_key", field=models.BigIntegerField(null=True)
        ),
        migrations.AddIndex(
            model_name="rater",
            index=models.Index(fields=["imported_name"], name="raters_by_imported_name"),
        ),
        migrations.AddIndex(
            model_name="rater", index=models.Index(fields=["person"], name="raters_by_person")
        ),
        migrations.AddIndex(
            model_name="rater",
            index=models.Index(
                condition=models.Q(("twin_key__isnull", False)), fields=["twin_key"], name="twins"
            ),
        ),
        migrations.RunPython(join_places, migrations.RunPython.noop),
    ]
