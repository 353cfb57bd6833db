import json
from typing import Any

from django.db import migrations

_CODES = {"JobBroke": "job_broke", "NotAllowed": "not_allowed"}


def give_failures_codes(apps: Any, schema_editor: Any) -> None:
    for job in apps.get_model("foil_site", "Job").objects.filter(state="failed"):
        cause = json.loads(job.result)
        code = _CODES.get(cause.get("kind"), "invalid")
        job.result = json.dumps({"code": code, "option": None, "details": {}} | cause)
        job.save(update_fields=["result"])


class Migration(migrations.Migration):
    """A failed job's result has its error's code, where it used to have the name of its class."""

    dependencies = [("foil_site", "0006_whom_the_log_names")]

    operations = [migrations.RunPython(give_failures_codes, migrations.RunPython.noop)]
