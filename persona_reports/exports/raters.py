"""Who rated, what they consented to and how long they worked.

This is personal data, and for admins only.

A rater's "checks" are attention checks, and "counted" is how many of their ratings count.
"""

import json
from functools import partial

from annotation.campaigns.overview import rater_summaries
from annotation.models import Adjudication, Consent
from generation.models import Study
from persona_reports.exports.table import Columns, Rows, Table

_ADJUDICATOR_COLUMNS: Columns = {"author": str, "account": str}
_RATER_COLUMNS: Columns = {
    "rater": str,
    "campaign": int,
    "account": str,
    "prolific_id": str,
    "rated": int,
    "skipped": int,
    "minutes": float,
    "checks": int,
    "checks_passed": int,
    "excluded": bool,
    "standing": str,
    "questionnaire": str,
    "label": str,
    "imported_name": str,
    "counted": int,
}
_CONSENT_COLUMNS: Columns = {"rater": str, "version": int, "time": str, "text": str, "warning": str}


def personal_tables(study: Study) -> list[Table]:
    """Return the tables that say who is behind each pseudonym in a study."""
    return [
        Table(
            "adjudicators",
            _ADJUDICATOR_COLUMNS,
            partial(_adjudicator_rows, study),
            optional=True,
            personal=True,
        ),
        Table("raters", _RATER_COLUMNS, partial(_rater_rows, study), personal=True),
        Table("consents", _CONSENT_COLUMNS, partial(_consent_rows, study), personal=True),
    ]


def _adjudicator_rows(study: Study) -> Rows:
    """Yield the pseudonym and the account of each researcher who decided a dispute."""
    decisions = Adjudication.objects.filter(campaign__study=study).order_by("pseudonym")
    yield from decisions.values_list("pseudonym", "author__username").distinct()


def _rater_rows(study: Study) -> Rows:
    """Yield each rater of each campaign, with who they are and how much they did."""
    for campaign in study.campaigns.order_by("id"):
        for summary in rater_summaries(campaign):
            rater = summary.rater
            yield (
                rater.pseudonym,
                campaign.pk,
                rater.user.get_username() if rater.user else "",
                rater.prolific_id,
                summary.rated,
                summary.skipped,
                round(summary.minutes, 2),
                summary.checks,
                summary.checks_passed,
                rater.excluded,
                rater.standing,
                json.dumps(rater.answers or {}, ensure_ascii=False),
                rater.label,
                rater.imported_name,
                summary.counted,
            )


def _consent_rows(study: Study) -> Rows:
    """Yield each consent that a rater gave, with the words that they agreed to."""
    consents = Consent.objects.filter(rater__campaign__study=study)
    for consent in consents.select_related("rater", "text").order_by("id"):
        yield (
            consent.rater.pseudonym,
            consent.text.version,
            consent.given_at.isoformat(),
            consent.text.text,
            consent.text.warning,
        )
