"""Exit code 1 means that a pod does not fit, so no error may end a command with it."""

import os
import subprocess
import sys

import pytest

from schedviz.cli import COMMANDS, main
from tests.engine.manifests import node, pod
from tests.profiles.running import write_cluster
from tests.support.server import SCHEDVIZ


def crash(*_):
    raise KeyError("hunter" + "2")


@pytest.mark.parametrize("name", COMMANDS)
def test_an_unexpected_error_is_one_line_that_quotes_nothing(name, monkeypatch, capsys):
    monkeypatch.delenv("SCHEDVIZ_LOG_LEVEL", raising=False)
    monkeypatch.setattr(f"schedviz.cli.commands.{name.replace('-', '_')}.add_arguments", crash)

    assert main([name]) == 2
    assert capsys.readouterr().err == (
        f"schedviz: unexpected KeyError in test_exit_codes.py, line {crash.__code__.co_firstlineno + 1}. "
        "Set SCHEDVIZ_LOG_LEVEL=debug to see the traceback.\n"
    )


def test_the_traceback_is_shown_on_request(monkeypatch, capsys):
    monkeypatch.setenv("SCHEDVIZ_LOG_LEVEL", "debug")
    monkeypatch.setattr("schedviz.cli.commands.explain.run", crash)

    assert main(["explain"]) == 2
    assert capsys.readouterr().err.endswith("KeyError: 'hunter2'\n")


def test_a_broken_installation_is_not_an_answer(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "schedviz.cli.commands.explain", None)

    assert main(["explain"]) == 2
    assert "schedviz.cli.commands.explain" in capsys.readouterr().err


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs /dev/full, a device that is always full")
def test_output_that_cannot_be_written_is_an_error(tmp_path):
    command = [*SCHEDVIZ, "explain", write_cluster(tmp_path, node("a"), pod("p")), "--kube-version", "1.34"]
    with open("/dev/full", "w") as full:  # noqa: PTH123
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)

    assert (result.returncode, result.stderr) == (2, "schedviz: No space left on device\n")
