import os
import shutil
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
from django.conf import settings
from hypothesis import settings as hypothesis_settings

from tests.support.backends import ON_POSTGRES, Postgres, Redis
from tests.support.server import Server, run_schedviz
from tests.whatif.workloads import commands

pytest_plugins = ["tests.lab.fixtures"]

STORAGE_FIXTURES = {"db", "transactional_db", "live_server", "new_storage"}

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        uses_storage = item.get_closest_marker("django_db") or STORAGE_FIXTURES & set(item.fixturenames)
        if uses_storage and not item.get_closest_marker("one_backend"):
            item.add_marker("storage")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") == "true" and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nIn CI no test may skip.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def redis():
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request):
    if ON_POSTGRES:
        settings.DATABASES["default"].update(HOST="127.0.0.1", PORT=request.getfixturevalue("postgres").port)


@pytest.fixture(scope="session")
def new_storage(request, tmp_path_factory):
    """Makes the variables for an empty installation: embedded, or on PostgreSQL and Redis under the switch.

    Its tables are copies, since migrating takes longer than most tests do.
    """

    @cache
    def migrated():
        run_schedviz("migrate", env=(variables := make(with_tables=False)), check=True)
        return variables

    def make(with_tables=True):
        variables, like = {"SCHEDVIZ_DATA_DIR": str(tmp_path_factory.mktemp("data"))}, migrated() if with_tables else {}
        if ON_POSTGRES:
            postgres = request.getfixturevalue("postgres")
            variables["SCHEDVIZ_DATABASE_URL"] = postgres.new_database(like.get("SCHEDVIZ_DATABASE_URL", ""))
            variables["SCHEDVIZ_BROKER_URL"] = request.getfixturevalue("redis").new_database()
        elif like:
            for file in Path(like["SCHEDVIZ_DATA_DIR"]).glob("schedviz.sqlite3*"):
                shutil.copy(file, variables["SCHEDVIZ_DATA_DIR"])
        return variables

    return make


@pytest.fixture(scope="module")
def start_server(new_storage):
    """Starts `schedviz serve FLAGS` on empty storage. It runs until the module's tests end."""
    with ExitStack() as stack:
        yield lambda *flags, env=None: stack.enter_context(
            Server("serve", *flags, env={**new_storage(), **(env or {})})
        )


@pytest.fixture(scope="module")
def server(start_server):
    """One real `schedviz serve` for the whole module. Give each test a cluster of its own."""
    return start_server()


@pytest.fixture
def schedviz(tmp_path, capsys):
    return commands(tmp_path, capsys)
