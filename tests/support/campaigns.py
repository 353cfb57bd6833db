"""A campaign as its researcher sees it."""

import html
import json
import re

from annotation.models import Rating
from persona_site.operations import exports
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import ExportOptions

KNOWN = {
    "question": "Known?",
    "responses": ["one", "two"],
    "score": 3,
    "feedback": "Because of the doubt.",
}
CODES = {"done": "DONE1", "no_consent": "NO1", "failed": "FAIL1"}


def counted():
    return list(Rating.objects.counted().order_by("id").values_list("score", flat=True))


def from_prolific(opened, participant="p1", session="s1"):
    query = f"PROLIFIC_PID={participant}&STUDY_ID=x&SESSION_ID={session}"
    return f"/prolific/{opened.prolific_token}/?{query}"


def page_of(campaign):
    return f"/studies/{campaign.study.name}/campaigns/{campaign.pk}/"


def words(page):
    """What a page says, on one line."""
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", getattr(page, "text", page))).split())


def exported(study, table, **options):
    chunks = exports.export_table(
        COMMAND_LINE, study, table, ExportOptions.of(format="jsonl", **options)
    )
    return [json.loads(line) for line in b"".join(chunks).splitlines()]


def reasons(study):
    return [row["why"] for row in exported(study, "ratings_set_aside")]
