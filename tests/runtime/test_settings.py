import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.server import run_schedviz

MANAGE = Path(__file__).parents[2] / "manage.py"


def manage(*arguments, **variables):
    environment = {**os.environ, "DJANGO_SETTINGS_MODULE": "schedviz.settings", **variables}
    return subprocess.run([sys.executable, MANAGE, *arguments], env=environment, capture_output=True, text=True)


def setting(name, **variables):
    code = f"import json, schedviz.settings as s; print(json.dumps(s.{name}))"
    return json.loads(subprocess.check_output([sys.executable, "-c", code], env={**os.environ, **variables}))


def test_the_secret_key_is_generated_once_and_kept_private(tmp_path):
    one, other = tmp_path / "one", tmp_path / "other"
    key = setting("SECRET_KEY", SCHEDVIZ_DATA_DIR=str(one))
    assert key == setting("SECRET_KEY", SCHEDVIZ_DATA_DIR=str(one))
    assert key != setting("SECRET_KEY", SCHEDVIZ_DATA_DIR=str(other))
    assert (one.stat().st_mode & 0o777, (one / "secret-key").stat().st_mode & 0o777) == (0o700, 0o600)


@pytest.mark.parametrize(
    ("variables", "required"),
    [
        ({}, False),
        ({"SCHEDVIZ_HOST": "::1"}, False),
        ({"SCHEDVIZ_HOST": "0.0.0.0"}, True),
        ({"SCHEDVIZ_AUTH": "password"}, True),
        ({"SCHEDVIZ_PUBLIC_URL": "https://ops.example"}, True),
    ],
)
def test_a_login_is_required_unless_only_this_machine_is_served(variables, required):
    assert setting("LOGIN_REQUIRED", **variables) is required


def test_the_production_set_up_passes_djangos_deployment_check():
    checked = manage(
        *("check", "--deploy", "--fail-level", "WARNING"),
        SCHEDVIZ_PUBLIC_URL="https://ops.example/schedviz",
        SCHEDVIZ_HOST="0.0.0.0",
    )
    assert checked.stdout == "System check identified no issues (0 silenced).\n", checked.stderr


def test_no_migration_is_missing(tmp_path):
    checked = manage("makemigrations", "--check", "--dry-run", SCHEDVIZ_DATA_DIR=str(tmp_path))
    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SCHEDVIZ_DATABASE_URL", "mysql://user:hunter2@localhost/db"),
        ("SCHEDVIZ_DATABASE_URL", "postgres://user:hunter2/@localhost:x/db"),
        ("SCHEDVIZ_BROKER_URL", "localhost:6379"),
        ("SCHEDVIZ_BROKER_URL", "rediss://:hunter2@localhost/0?ssl_cert_reqs=CERT_NONE"),
        ("SCHEDVIZ_BROKER_URL", "rediss://:hunter2@localhost/0?ssl_check_hostname=false"),
        ("SCHEDVIZ_BROKER_CA_FILE", "without-tls.pem"),
        ("SCHEDVIZ_AUTH", "none"),
        ("SCHEDVIZ_PUBLIC_URL", "ops.example"),
        ("SCHEDVIZ_MAX_QUEUED_RUNS", "many"),
    ],
)
def test_a_bad_variable_is_named_in_one_line(name, value):
    done = run_schedviz("migrate", env={name: value})
    assert done.returncode == 2
    assert done.stderr.startswith(f"schedviz: {name} ")
    assert done.stderr.count("\n") == 1
    assert "hunter2" not in done.stderr
