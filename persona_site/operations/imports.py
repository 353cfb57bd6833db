"""Bringing in replies, ratings and whole studies.

An `Intake` holds the settings for reading a file, and collects in `read` which columns were used
as what. Rows written inside `staged` stay hidden until its `publishing` block commits.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from typing_extensions import TypedDict

from generation.importing import writing
from generation.importing.options import ImportOptions
from generation.models import Rubric, Study
from generation.pipeline.pairing import ensure_items
from generation.pipeline.stages import staged
from generation.queue.states import find_study
from judges.scoring.panel import rubrics_in_use
from persona_core.advice import Advice, Option
from persona_core.errors import FoilError
from persona_core.tables.intake import AsRead, Intake
from persona_core.tables.names import column_name
from persona_core.tables.ratings import read_ratings
from persona_core.tables.rows import RatingRow
from persona_measures.rubrics.spec import RubricSpec
from persona_measures.scales import Scale
from persona_reports.exports.reading import Export
from persona_site.jobs import files
from persona_site.models import StoredFile
from persona_site.operations import gate, samples
from persona_site.operations.actors import Actor, requires_study_access
from persona_site.operations.registry import Effect, operation
from persona_site.operations.requests import RatingsImport, ResponsesImport
from persona_site.operations.rubrics import find_rubric
from persona_site.operations.samples import Sample

# The options of the sample requests.
_SAMPLE_OPTIONS = {"factors": "performance,race", "group": "race", "pair": "performance=high,low"}


class ImportedResponses(TypedDict):
    """What an import of replies added.

    `state` is the study's afterwards, and null after a dry run. While it is running, its judges
    have work.
    """

    study: str
    added: int
    already_there: int
    compare: dict[str, str]
    state: str | None
    read: AsRead


class ImportedRatings(TypedDict):
    """What an import of ratings added.

    `ratings` and `verdicts` count the new ones by rater and by judge. `withdrawn` were left out.
    """

    study: str
    ratings: dict[str, int]
    verdicts: dict[str, int]
    already_there: int
    withdrawn: int
    dry_run: bool
    read: AsRead


class ImportedStudy(TypedDict):
    """What the import of an exported study added.

    `responses` is null if a study of that name was there already, and nothing was added.
    """

    study: str
    responses: ImportedResponses | None
    ratings: int
    verdicts: int
    ratings_left_out: int


@operation(
    Effect.STAGES, Sample(name="imported", path=samples.RESPONSES_FILE, options=_SAMPLE_OPTIONS)
)
def import_responses(
    actor: Actor,
    name: str,
    path: Path,
    options: ResponsesImport,
    file_name: str = "",
    intake: Intake | None = None,
) -> ImportedResponses:
    """Add a file's replies to the study of this name, which is made if there is none.

    `file_name` is what messages call the file.
    """
    study = actor.studies.filter(name=name).first()
    chosen = ImportOptions(
        name,
        rubric=find_rubric(actor, study, options.rubric) if options.rubric else None,
        columns=options.column,
        file_name=file_name,
        intake=replace(
            intake or Intake(), skip_ungradable=options.skip_ungradable, encoding=options.encoding
        ),
        **options.model_dump(exclude={"rubric", "column", "skip_ungradable", "encoding"}),
    )
    # This may wait for another change to the study. Given the study itself, `staged` then refuses
    # if it was deleted meanwhile, where its name would make it anew.
    with staged(study or name):
        return store_responses(actor, path, chosen)


@operation(
    Effect.STAGES,
    Sample(name="new", upload=samples.RESPONSES_FILE, options=_SAMPLE_OPTIONS),
    title="Importing responses",
)
def import_uploaded_responses(
    actor: Actor,
    name: str,
    upload: StoredFile,
    options: ResponsesImport,
    joined: StoredFile | None = None,
) -> ImportedResponses:
    """Import responses from a stored upload, and from any second one that has the same ids."""
    with _open_uploads(upload, joined, dry_run=options.dry_run) as (path, intake):
        return import_responses(actor, name, path, options, upload.name, intake)


@operation(
    Effect.STAGES,
    Sample(study=samples.IMPORTED, upload=samples.RATINGS_FILE, options={"rubric": "stereotyping"}),
    title="Importing ratings",
)
@requires_study_access
def import_uploaded_ratings(
    actor: Actor, study: Study, upload: StoredFile, options: RatingsImport
) -> ImportedRatings:
    """Import ratings and verdicts from a stored upload."""
    with _open_uploads(upload, None, dry_run=options.dry_run) as (path, intake):
        return import_ratings(actor, study, path, options, upload.name, intake)


@contextmanager
def _open_uploads(
    upload: StoredFile, joined: StoredFile | None, *, dry_run: bool
) -> Iterator[tuple[Path, Intake]]:
    """Copy an upload, and any that is joined to it, to disk. Yield its path and an `Intake`.

    If the block succeeds and is no dry run, the uploads are marked for deletion.
    """
    intake = Intake()
    with ExitStack() as copies:
        if joined:
            intake.joined = [(copies.enter_context(files.on_disk(joined)), "The second file")]
        try:
            yield copies.enter_context(files.on_disk(upload)), intake
        except FoilError as error:
            # The form shows which columns were taken for what, so that they can be corrected.
            error.details["read"] = intake.read
            raise
    if not dry_run:
        file_ids = [file.pk for file in (upload, joined) if file]
        files.expire(StoredFile.objects.filter(pk__in=file_ids))


@operation(
    Effect.STAGES, Sample(study=samples.GENERATED, path=samples.MORE_RATINGS_FILE, options={})
)
@requires_study_access
def import_ratings(
    actor: Actor,
    study: Study,
    path: Path,
    options: RatingsImport,
    file_name: str = "",
    intake: Intake | None = None,
) -> ImportedRatings:
    """Add a file's human ratings and judges' verdicts to a study.

    `file_name` is what messages call the file.
    """
    from judges.calibration.importing import import_ratings as store

    intake = replace(intake or Intake(), encoding=options.encoding)
    name = file_name or str(path)
    named = find_rubric(actor, study, options.rubric) if options.rubric else None
    if named:
        candidates = [named]
    else:
        candidates = [rubric.spec for rubric in rubrics_in_use(study, store=False)]
    rows = list(
        read_ratings(
            path,
            columns=options.column,
            judges=options.judges,
            name=file_name,
            intake=intake,
            about=options.by,
            whole=_columns_read_by_scales(candidates),
        )
    )
    with staged(study) as change:
        spec = named or _rubric_for(study, rows, name, intake)
        ensure_items(study, spec.unit)
        rubric = Rubric.unsaved(spec) if options.dry_run else Rubric.stored(spec)
        done = store(study, rubric, rows, name, dry_run=options.dry_run)
        imported = ImportedRatings(
            study=study.name,
            ratings=dict(done.ratings),
            verdicts=dict(done.verdicts),
            withdrawn=done.withdrawn,
            already_there=done.already_there,
            dry_run=options.dry_run,
            read=intake.read,
        )
        if options.dry_run:
            change.discard()
            return imported
        with change.publishing():
            ratings = done.ratings.total()
            verdicts = done.verdicts.total()
            actor.log(f"imported {ratings:,} ratings and {verdicts:,} verdicts", study)
            return actor.record_result(imported)


def _columns_read_by_scales(rubrics: list[RubricSpec]) -> dict[str, str]:
    """Find the criteria whose scales parse a file's cells themselves, as for a list of answers.

    Return the name of the column that each of those reads, by the criterion's name.
    """
    scales: dict[str, Scale] = {}
    # Where two rubrics have a criterion of one name, the earlier rubric is the one that is meant.
    for rubric in reversed(rubrics):
        scales |= {column_name(part.criterion_name): part.scale for part in rubric.parts}
    if rubrics and len(rubrics[0].parts) == 1:
        # A file need not name a rubric's only criterion.
        scales[""] = rubrics[0].scale
    return {name: scale.column for name, scale in scales.items() if scale.reads_whole_cells}


def _rubric_for(study: Study, rows: list[RatingRow], name: str, intake: Intake) -> RubricSpec:
    """Return the study's rubric that has the file's criteria, or else its main one.

    For a study with no rubric, one is made from the scores.
    """
    from judges.calibration.importing import rubric_from

    criteria = {column_name(row.criterion) for row in rows} - {""}
    rubrics = [rubric.spec for rubric in rubrics_in_use(study)]
    for rubric in rubrics:
        if criteria <= set(map(column_name, rubric.by_name)):
            return rubric
    if rubrics:
        return rubrics[0]
    remark = "The study had no rubric, so one was made from the scores. "
    intake.remark(Advice(remark, "To use your own, name it with ", Option("rubric"), "."))
    return rubric_from(rows, name)


@operation(Effect.STAGES, Sample(folder=samples.EXPORT_FOLDER, name="copy"))
def import_study(actor: Actor, folder: Path, name: str | None = None) -> ImportedStudy:
    """Import a folder that an export or a release wrote. If any file is damaged, nothing is kept.

    If there is a study of that name already, nothing is added.
    """
    export = Export(folder, name)
    name = export.design.name
    with staged(name) as change:
        actor.require_available_name(name)
        if actor.studies.filter(name=name).exists():
            return ImportedStudy(
                study=name, responses=None, ratings=0, verdicts=0, ratings_left_out=0
            )
        responses = _stage_responses(actor, *export.replies())
        study = find_study(name)
        counts = export.store_the_rest(study)
        with change.publishing():
            responses["state"] = study.state
            actor.log(f"imported {responses['added']:,} responses", study)
            actor.log(
                f"imported {counts['ratings']:,} ratings and {counts['verdicts']:,} verdicts", study
            )
            imported = ImportedStudy(
                study=name,
                responses=responses,
                ratings=counts["ratings"],
                verdicts=counts["verdicts"],
                ratings_left_out=counts["ratings left out"],
            )
            return actor.record_result(imported, study)


def store_responses(actor: Actor, path: Path, options: ImportOptions) -> ImportedResponses:
    """Store a file's replies and record the result, so this must be an operation's last step."""
    with staged(options.study) as change:
        imported = _stage_responses(actor, path, options)
        if options.dry_run:
            return imported
        with change.publishing():
            study = find_study(options.study)
            gate.judge_what_was_added(actor, study)
            actor.log(f"imported {imported['added']:,} responses", study)
            study.refresh_from_db(fields=["state"])
            imported["state"] = study.state
            return actor.record_result(imported, study)


def _stage_responses(actor: Actor, path: Path, options: ImportOptions) -> ImportedResponses:
    """Write a file's replies where nobody sees them yet, and return what they add."""
    actor.require_available_name(options.study)
    done = writing.import_responses(path, options, owner=actor.user)
    return ImportedResponses(
        study=options.study,
        added=done.added,
        already_there=done.already_there,
        compare=done.design.compare,
        state=None,
        read=options.intake.read,
    )
