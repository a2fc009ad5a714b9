import pytest

from scheduling.models import Cluster
from scheduling.services.runs import kinds
from tests.runtime import handlers


@pytest.fixture
def cluster(db, monkeypatch):
    """A cluster for the kinds of run in handlers.py."""
    monkeypatch.setattr(kinds, "KINDS", handlers.KINDS)
    return Cluster.objects.create(name="lab")
