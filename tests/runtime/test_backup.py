import json
import os
import sqlite3
import subprocess
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

import pytest

from tests.runtime.exports import export
from tests.support.server import SCHEDVIZ, Server, run_schedviz

EVERYTHING = Path(__file__).parents[1] / "data" / "exports" / "everything.json"


def tables(folder):
    """Every row of an SQLite database, read without schedviz."""
    with closing(sqlite3.connect(folder / "schedviz.sqlite3")) as database:
        names = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        kept = [name for name in names if name not in ("django_migrations", "sqlite_sequence", "sqlite_stat1")]
        return {
            name: [tuple(map(comparable, row)) for row in database.execute(f"SELECT * FROM {name}")] for name in kept
        }


def comparable(value):
    """PostgreSQL reorders the keys of JSON, and SQLite's own clock writes fewer digits."""
    for parse in (json.loads, datetime.fromisoformat):
        with suppress(TypeError, ValueError):
            return parse(value)
    return value


def answers(server):
    attempts = server.results("/api/v1/attempts/?cluster=prod")
    return attempts, [server.results(f"/api/v1/attempts/{attempt['id']}/nodes/") for attempt in attempts]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A data folder, a backup that was taken while it was being served, and what the server said."""
    folder = tmp_path_factory.mktemp("original")
    with Server("serve", "--data-dir", folder) as server:
        server.import_export("prod", EVERYTHING)
        done = run_schedviz("backup", folder / "backup", "--data-dir", folder)
        assert done.returncode == 0, done.stderr
        return folder, folder / "backup", answers(server)


def test_data_moves_from_sqlite_to_postgresql_and_back_unchanged(original, postgres, tmp_path):
    folder, backup, said = original
    on_postgres = {"SCHEDVIZ_DATABASE_URL": postgres.new_database(), "SCHEDVIZ_DATA_DIR": str(tmp_path / "empty")}
    restored = run_schedviz("restore", backup, env=on_postgres)
    assert restored.returncode == 0, restored.stderr

    piped = subprocess.check_output([*SCHEDVIZ, "backup", "-"], env={**os.environ, **on_postgres})
    subprocess.run([*SCHEDVIZ, "restore", "-", "--data-dir", tmp_path], input=piped, check=True)
    assert tables(tmp_path) == tables(folder)

    with Server("serve", env=on_postgres) as server:
        assert said[0]
        assert answers(server) == said
        server.import_export("other", export(nodes=1, pending=1))  # new rows get new ids


def test_a_restore_does_not_touch_a_database_that_holds_data(original):
    folder, backup, _ = original
    before = tables(folder)
    done = run_schedviz("restore", backup, "--data-dir", folder)
    assert (done.returncode, "Restore into an empty one" in done.stderr) == (2, True)
    assert tables(folder) == before


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-100], lambda data: data[:-1] + bytes([data[-1] ^ 1]), lambda data: b"{}"],
    ids=["cut short", "one bit", "another file"],
)
def test_a_damaged_backup_restores_nothing(original, tmp_path, damage):
    (tmp_path / "backup").write_bytes(damage(original[1].read_bytes()))
    done = run_schedviz("restore", tmp_path / "backup", "--data-dir", tmp_path)
    assert (done.returncode, done.stderr.count("\n"), "backup" in done.stderr) == (2, 1, True)
    assert tables(tmp_path) == {}


def test_a_backup_is_private_and_overwrites_nothing(original):
    folder, backup, _ = original
    assert backup.stat().st_mode & 0o777 == 0o600
    done = run_schedviz("backup", backup, "--data-dir", folder)
    assert (done.returncode, "already exists" in done.stderr) == (2, True)


def test_backing_up_the_wrong_folder_is_an_error(tmp_path):
    done = run_schedviz("backup", tmp_path / "backup", "--data-dir", tmp_path)
    assert (done.returncode, "is empty" in done.stderr, (tmp_path / "backup").exists()) == (2, True, False)
