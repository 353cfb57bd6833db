"""What `foil import study` needs beside an export's tables."""

import json
from pathlib import Path
from typing import Any

from annotation.campaigns.looks import portable_draws
from generation.models import Study
from generation.queue.setups import setups_of
from judges.scoring.panel import active_judges
from persona_core.files import write_text
from persona_reports.exports.notices import shareable_notices

DESCRIPTION_FILE = "study.json"
FORMAT = 1


def write_description(study: Study, folder: Path, row_counts: dict[Path, int]) -> Path:
    judges = [
        {
            name: getattr(judge, name)
            for name in ("name", "key", "origin", "definition", "position", "tuned")
        }
        | {"rubric": judge.rubric.content}
        | ({"whole": judge.whole.content} if judge.whole else {})
        for judge in active_judges(study)
    ]
    campaigns = [
        {
            "id": c.pk,
            "rubric": c.rubric.content,
            "seed": c.seed,
            "size": c.size,
            "masked_terms": c.masked_terms,
        }
        | {"draws": portable_draws(c), "masking": c.masking}
        for c in study.campaigns.select_related("rubric").order_by("id")
    ]
    content: dict[str, Any] = {
        "format": FORMAT,
        "design": study.design.model_dump(mode="json"),
        "judges": judges,
        "campaigns": campaigns,
        # Part of the format. A person has one pseudonym in a study, so no two need to be matched.
        "same_person": {},
        "notices": shareable_notices(study),
        "setups": setups_of(study),
        "rows": {file.stem: count for file, count in row_counts.items()},
    }
    return write_text(folder / DESCRIPTION_FILE, json.dumps(content, indent=2))
