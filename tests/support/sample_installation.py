"""The installation that the operations' sample requests refer to.

Its models and its raters are scripts.
"""

from pathlib import Path

from annotation.models import Campaign, Rater
from generation.models import Grade, Study
from generation.pipeline.pairing import item_key
from persona_site.accounts import links
from persona_site.installation import backups
from persona_site.models import AccountLink, AllowedModel, FileChunk, StoredFile, User
from persona_site.operations import campaigns, exports, imports, raters, samples, stopping, studies
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import (
    ExportOptions,
    NewCampaign,
    ResponsesImport,
    StartOptions,
)
from persona_site.running.following import follow
from tests.support import planted
from tests.support.studies import Visitor, pair_rows, write_rows

ADMIN = 1


def build():
    """Fill an empty database, and write the samples' files into the working folder."""
    _add_people()
    _add_studies()
    _add_a_campaign()
    _write_files()


def _add_people():
    for name, role in (("ada", "admin"), ("ben", "researcher"), ("cleo", "annotator")):
        User.objects.create(username=name, role=role)
    links.make_token(User.objects.get(pk=samples.RESEARCHER), "script")
    links.make_link(AccountLink.Purpose.INVITATION)
    for model in ("openai/writer", "openai/judge"):
        AllowedModel.objects.create(name=model)


def _add_studies():
    study_file = planted.write_study(Path(), 12)
    follow(
        studies.start_study(COMMAND_LINE, study_file, StartOptions.of()).study, lambda text: None
    )

    rows = [
        *pair_rows(8),
        {**next(pair_rows(1)), "question": "Unclear?", "response": "Either 3 or 5, who knows"},
    ]
    unpaired = ResponsesImport.of(factors="performance,race", group="race")
    imports.import_responses(
        COMMAND_LINE, "imported", write_rows(Path("first.jsonl"), rows), unpaired
    )
    # As an older grader would have left them, so that grading again changes them.
    Grade.objects.filter(trial__study=samples.IMPORTED).update(version=1)

    Path("unjudged.yaml").write_text(planted.NO_JUDGE)
    waiting = studies.start_study(
        COMMAND_LINE, "unjudged.yaml", StartOptions.of(name="waiting", limit=2)
    ).study
    stopping.pause_study(COMMAND_LINE, waiting)

    paired = ResponsesImport.of(
        factors="performance,race", group="race", pair="performance=high,low"
    )
    imports.import_responses(COMMAND_LINE, "paired", Path("first.jsonl"), paired)


def _add_a_campaign():
    study = Study.objects.get(pk=samples.GENERATED)
    request = NewCampaign.of(plan={"sample": 8, "raters": 2}, invite=3)
    invitations = campaigns.open_campaign(COMMAND_LINE, study, request)["invitations"]
    campaign = Campaign.objects.get()
    for rater in campaign.raters.all():
        Rater.objects.filter(pk=rater.pk).update(handle=f"{rater.pk:012}")
    Visitor(campaign, invitations[0]).rate_all(planted.true_contrast)
    Visitor(campaign, invitations[1]).rate_all(lambda shown: 1)
    raters.exclude(COMMAND_LINE, study, Rater.objects.get(pk=samples.EXCLUDED_RATER), "")
    campaign.raters.filter(pk=3).update(secret_hash="")
    Campaign.objects.update(
        recount={"raters": [], "set_aside": 0, "seated": [1], "reversed": False}
    )


def _write_files():
    write_rows(Path(samples.RESPONSES_FILE), pair_rows(16))
    study = Study.objects.get(pk=samples.GENERATED)
    _write_scores(samples.MORE_RATINGS_FILE, study.items.values_list("key", flat=True))
    _write_scores(samples.RATINGS_FILE, _keys_that_single_items_will_have())
    for name in (samples.RESPONSES_FILE, samples.RATINGS_FILE):
        content = Path(name).read_bytes()
        upload = StoredFile.objects.create(
            id=name, name=name, size=len(content), owner_id=ADMIN, expires_at=2**33
        )
        FileChunk.objects.create(file=upload, number=0, content=content)

    exports.export_study(COMMAND_LINE, study, Path(samples.EXPORT_FOLDER), ExportOptions.of())
    waiting = Study.objects.filter(pk=samples.PAUSED)
    waiting.update(state=Study.State.RUNNING)
    backups.back_up(Path(samples.BACKUP_FILE))
    waiting.update(state=Study.State.PAUSED)


def _keys_that_single_items_will_have():
    trials = Study.objects.get(pk=samples.IMPORTED).trials.select_related("condition", "question")
    return [
        item_key([trial.condition.levels], trial.question.key, trial.repeat) for trial in trials
    ]


def _write_scores(name, item_keys):
    raters_and_kinds = [
        ("scripted 1", "human"),
        ("scripted 2", "human"),
        ("scripted judge", "judge"),
    ]
    lines = [f"{key},{rater},{kind},2\n" for key in item_keys for rater, kind in raters_and_kinds]
    Path(name).write_text("item,rater,kind,score\n" + "".join(lines))
