import pytest

from scheduling.models import Cluster
from scheduling.services.runs import kinds
from tests.runtime import small_kinds


@pytest.fixture
def cluster(db, monkeypatch):
    """A cluster for the kinds of run in small_kinds.py."""
    monkeypatch.setattr(kinds, "run_kinds", lambda: small_kinds.KINDS)
    return Cluster.objects.create(name="lab")
