"""What an export says of the items that raters skipped."""

import json

import pytest

from annotation.models import Turn
from annotation.rating.pages import SKIP_REASONS
from persona_reports.exports.evidence import SAMPLING, evidence_rows
from persona_reports.exports.selection import Selection
from tests.support.studies import Visitor

pytestmark = pytest.mark.django_db


def exported_sampling(study):
    rows = evidence_rows(Selection(study, None))
    return {key: json.loads(content) for kind, key, content in rows if kind == SAMPLING}


def test_an_item_is_exported_as_skipped_until_somebody_rates_it(campaign):
    opened = campaign(2, raters=1)
    first = Visitor(opened)
    first.send(skip="1", skip_reason=SKIP_REASONS[0])
    first.send(score=2)
    skipped = Turn.objects.get(state=Turn.State.SKIPPED).item

    assert exported_sampling(opened.study) == {skipped.key: [opened.pk, "unspecified", 1, True]}

    Visitor(opened).send(score=1)

    assert exported_sampling(opened.study) == {}
