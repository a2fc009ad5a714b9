"""Generated requests, valid and not, get no server error and nothing that the OpenAPI schema does not describe."""

import os
import subprocess
import sys
from pathlib import Path

EVERYTHING = Path(__file__).parents[1] / "data" / "exports" / "everything.json"
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
EXAMPLES = os.environ.get("SCHEDVIZ_TEST_EXAMPLES", "5")

# Without real names and ids, nearly every request would end at a 404.
CONFIGURATION = """
[parameters]
"path.cluster" = "prod"
"path.id" = 1

[[operations]]
include-path-regex = "^/api/v1/clusters/[^/]+/$"
exclude-method = "DELETE"
parameters = { "path.name" = "prod" }

[[operations]]
include-path-regex = "/pods/.+"
parameters = { "path.namespace" = "data", "path.name" = "report" }
"""


def test_schemathesis_finds_nothing(start_server, tmp_path):
    server = start_server(env={"SCHEDVIZ_MAX_QUEUED_RUNS": "1000"})
    server.import_export("prod", EVERYTHING)
    (tmp_path / "schemathesis.toml").write_text(CONFIGURATION)
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/api/v1/schema/", "--no-color"]
    options = ["--checks", CHECKS, "--phases", "coverage,fuzzing", "--max-examples", EXAMPLES, "--seed", "1"]
    patience = ["--suppress-health-check", "all", "--request-timeout", "120"]
    done = subprocess.run([*command, *options, *patience], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Traceback" not in server.log
