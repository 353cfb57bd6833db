from datetime import timedelta
from typing import Any

import django.db.models.deletion
from django.conf import settings
from django.contrib.sessions.backends.db import SessionStore
from django.db import migrations, models

_LIFE_OF_A_LINK = timedelta(days=7)
_LOGGED_WITHIN = timedelta(minutes=1)


def find_makers(apps: Any, schema_editor: Any) -> None:
    """Read from the log who made each link. One whose maker is no longer an active admin is deleted."""
    users = apps.get_model("foil_site", "User").objects
    events = apps.get_model("foil_site", "Event").objects
    for link in apps.get_model("foil_site", "AccountLink").objects.filter(
        purpose__in=["invitation", "new_password"]
    ):
        made_at = link.expires_at - _LIFE_OF_A_LINK
        action = (
            f"invited a new {link.role}"
            if link.purpose == "invitation"
            else "made a password link for"
        )
        entries = events.filter(
            action=action, at__range=(made_at - _LOGGED_WITHIN, made_at + _LOGGED_WITHIN)
        )
        gaps = [(abs(entry.at - made_at), entry.actor) for entry in entries]
        maker = users.filter(username=min(gaps)[1]).first() if gaps else None
        if maker is None:
            continue
        if maker.is_active and (maker.role == "admin" or maker.is_superuser):
            link.made_by = maker
            link.save(update_fields=["made_by"])
        else:
            link.delete()
    if schema_editor.connection.vendor == "postgresql":
        # The new column's index is made last, and cannot be while checks are pending.
        schema_editor.connection.check_constraints()


def drop_waiting_messages(apps: Any, schema_editor: Any) -> None:
    """Messages were stored in clear, and one that was never shown may hold a link or a token."""
    store = SessionStore()
    for session in apps.get_model("sessions", "Session").objects.all():
        data = store.decode(session.session_data)
        if data.pop("_messages", None):
            session.session_data = store.encode(data)
            session.save(update_fields=["session_data"])


class Migration(migrations.Migration):
    dependencies = [
        ("foil_site", "0004_jobs"),
        ("sessions", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="accountlink",
            name="made_by",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="links_made",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.RunPython(find_makers, migrations.RunPython.noop),
        migrations.RunPython(drop_waiting_messages, migrations.RunPython.noop),
    ]
