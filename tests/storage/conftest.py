import pytest

from scheduling.services import clusters
from tests.access.conftest import client_as  # noqa: F401


@pytest.fixture
def cluster(db):
    return clusters.ensure("prod")
