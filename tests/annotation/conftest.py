import pytest

from tests.support.studies import campaign_on, imported, pair_rows, signed_in_as


@pytest.fixture
def campaign(tmp_path):
    def opened(items, groups=("unspecified",), questions=None, **plan):
        return campaign_on(
            imported(tmp_path, pair_rows(questions or items, groups)), sample=items, **plan
        )

    return opened


@pytest.fixture
def admin():
    return signed_in_as("boss", "admin")
