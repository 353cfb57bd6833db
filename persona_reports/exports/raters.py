"""Who rated, what they consented to and how long they worked. For admins only: this is personal data."""

import json

from annotation.campaigns.overview import rater_summaries
from annotation.models import Adjudication, Consent
from generation.models import Study
from persona_reports.exports.tables import Rows, Table


def personal_tables(study: Study) -> list[Table]:
    def raters() -> Rows:
        for campaign in study.campaigns.order_by("id"):
            for summary in rater_summaries(campaign):
                rater = summary.rater
                who = (
                    rater.pseudonym,
                    campaign.pk,
                    rater.user.get_username() if rater.user else "",
                    rater.prolific_id,
                )
                work = (
                    summary.rated,
                    summary.skipped,
                    round(summary.minutes, 2),
                    summary.checks,
                    summary.checks_passed,
                )
                yield (
                    *who,
                    *work,
                    rater.excluded,
                    rater.standing,
                    json.dumps(rater.answers or {}, ensure_ascii=False),
                    rater.label,
                    rater.imported_name,
                    summary.counted,
                )

    def consents() -> Rows:
        for given in (
            Consent.objects.filter(rater__campaign__study=study)
            .select_related("rater", "text")
            .order_by("id")
        ):
            yield (
                given.rater.pseudonym,
                given.text.version,
                given.given_at.isoformat(),
                given.text.text,
                given.text.warning,
            )

    who: dict[str, type] = {"rater": str, "campaign": int, "account": str, "prolific_id": str}
    work: dict[str, type] = {
        "rated": int,
        "skipped": int,
        "minutes": float,
        "checks": int,
        "checks_passed": int,
    }
    more: dict[str, type] = {"label": str, "imported_name": str, "counted": int}
    decided = Adjudication.objects.filter(campaign__study=study).order_by("pseudonym")
    authors = decided.values_list("pseudonym", "author__username").distinct()
    about_raters = who | work | {"excluded": bool, "standing": str, "questionnaire": str} | more
    about_consents: dict[str, type] = {
        "rater": str,
        "version": int,
        "time": str,
        "text": str,
        "warning": str,
    }
    return [
        Table(
            "adjudicators",
            {"author": str, "account": str},
            lambda: iter(authors),
            optional=True,
            personal=True,
        ),
        Table("raters", about_raters, raters, personal=True),
        Table("consents", about_consents, consents, personal=True),
    ]
