"""What goes with a deleted study."""

import pytest

from generation.models import Item, Rubric, Study
from generation.models.stages import Stage
from tests.support import role_play
from tests.support.role_play import JUDGE, PAIRS, SINGLES
from tests.support.studies import campaign_on, delete_study, imported, pair_rows, run

pytestmark = pytest.mark.django_db(transaction=True)


def test_its_rubrics_and_their_criteria_go_unless_another_study_uses_them(tmp_path, scripted):
    scripted(role_play.script)
    doomed = run(role_play.staged(tmp_path, SINGLES + PAIRS + JUDGE, 1))
    campaign_on(doomed, sample=1, rubric="stereotyping")
    campaign_on(doomed, sample=1, rubric="persona-fidelity")
    kept = campaign_on(imported(tmp_path, pair_rows(1)), sample=1, rubric="stereotyping")
    delete_study(doomed, confirmed_ratings=0)
    assert list(Rubric.objects.all()) == [kept.rubric]


def test_its_hidden_rows_go(tmp_path):
    study = imported(tmp_path, pair_rows(2))
    campaign = campaign_on(study, sample=2)
    stage = Stage.objects.create(id=1, study_name=study.name)
    for rows in (campaign.seats, campaign.sample, study.campaigns, study.items):
        rows.update(stage=stage.pk)
    delete_study(study, confirmed_ratings=0)
    assert not Item._base_manager.exists()
    assert not Study._base_manager.exists()
