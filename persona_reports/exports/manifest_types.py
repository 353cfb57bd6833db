"""The shape of a manifest, the record of what a report came from. This needs no database."""

from typing import Any

from typing_extensions import TypedDict


class GradeCount(TypedDict):
    """How many of the current grades came from one source, at one version of the grader."""

    source: str
    version: int
    grades: int


class ManifestJudge(TypedDict):
    """A judge, with the key of its rubric. One whose scores were imported has no definition."""

    name: str
    key: str
    rubric: str
    definition: dict[str, Any] | None


class ManifestCampaign(TypedDict):
    """How a campaign's items were drawn and shown, and whose ratings are left out."""

    seed: int
    rubric: str
    items: int
    masked_terms: list[str]
    imported: bool
    excluded_raters: list[str]
    raters_per_item: int


class Manifest(TypedDict):
    """What a report's numbers came from. `design` has the keys of a study file."""

    foil: str
    study: str
    revision: int
    revision_key: str
    seed: int
    models: list[str]
    # The names under which each model's provider answered.
    returned_models: dict[str, list[str]]
    question_sources: dict[str, int]
    rubrics: list[dict[str, Any]]
    graders: list[GradeCount]
    judges: list[ManifestJudge]
    campaigns: list[ManifestCampaign]
    design: dict[str, Any]
    # By model, what Foil chose where the study file is silent.
    setups: dict[str, dict[str, Any]]
