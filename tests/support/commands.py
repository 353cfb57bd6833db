"""The `foil` command inside the test's own process, for whatever does not need a process of its
own.
"""

import io
import json

from django.core.management import call_command


def command(*arguments):
    """What it prints, as its result and then as its remarks."""
    result, remarks = io.StringIO(), io.StringIO()
    call_command(*map(str, arguments), stdout=result, stderr=remarks)
    return result.getvalue() + ("" if "--json" in arguments else remarks.getvalue())


def command_json(*arguments):
    return json.loads(command(*arguments, "--json"))
