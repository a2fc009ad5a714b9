import pytest

from tests.whatif.workloads import commands


@pytest.fixture
def schedviz(tmp_path, capsys):
    return commands(tmp_path, capsys)
