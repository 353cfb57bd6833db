"""The file study.json, which holds what `foil import study` needs beside an export's tables."""

import json
from pathlib import Path
from typing import Any

from annotation.campaigns.looks import portable_draws
from annotation.models import Campaign
from generation.models import Study
from generation.queue.setups import setups_of
from judges.models import Judge
from judges.scoring.panel import active_judges
from persona_core.files import write_text
from persona_reports.exports.notices import shareable_notices

DESCRIPTION_FILE = "study.json"
FORMAT = 1


def write_description(study: Study, folder: Path, row_counts: dict[Path, int]) -> Path:
    """Write the file that describes an exported study, and return its path.

    `row_counts` has the rows of each table's file, by which a copy that was cut short is noticed.
    """
    campaigns = study.campaigns.select_related("rubric").order_by("id")
    description = {
        "format": FORMAT,
        "design": study.design.model_dump(mode="json"),
        "judges": [_describe_judge(judge) for judge in active_judges(study)],
        "campaigns": [_describe_campaign(campaign) for campaign in campaigns],
        # Part of the format. A person has one pseudonym in a study, so no two need to be matched.
        "same_person": {},
        "notices": shareable_notices(study),
        "setups": setups_of(study),
        "looks": Study.objects.values_list("looks", flat=True).get(pk=study.pk),
        "rows": {file.stem: count for file, count in row_counts.items()},
    }
    return write_text(folder / DESCRIPTION_FILE, json.dumps(description, indent=2))


def _describe_judge(judge: Judge) -> dict[str, Any]:
    """Return the fields from which a judge can be made again."""
    fields = {
        "name": judge.name,
        "key": judge.key,
        "origin": judge.origin,
        "definition": judge.definition,
        "position": judge.position,
        "tuned": judge.tuned,
        "rubric": judge.rubric.content,
    }
    if judge.whole:
        fields["whole"] = judge.whole.content
    return fields


def _describe_campaign(campaign: Campaign) -> dict[str, Any]:
    """Return the fields from which a campaign can be made again, and its id in the tables."""
    return {
        "id": campaign.pk,
        "rubric": campaign.rubric.content,
        "seed": campaign.seed,
        "size": campaign.size,
        "masked_terms": campaign.masked_terms,
        "draws": portable_draws(campaign),
        "masking": campaign.masking,
    }
