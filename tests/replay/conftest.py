import pytest

from scheduling.services import clusters


@pytest.fixture
def cluster(db):
    return clusters.ensure("prod")
