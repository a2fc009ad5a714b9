import os
import pty
import select
import sys
import termios

import pytest

from schedviz.cli import progress


@pytest.mark.parametrize("size", [(24, 80), (0, 0)])
def test_a_terminal_shows_the_latest_stage_while_the_work_is_silent(monkeypatch, size):
    screen, device = pty.openpty()
    termios.tcsetwinsize(device, size)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.01)
    with os.fdopen(screen, "rb", buffering=0) as shown, os.fdopen(device, "w") as terminal:
        monkeypatch.setattr(sys, "stderr", terminal)
        seen = b""
        with progress.stages("Starting") as report:
            report(0.25, "Restoring")
            while b"Restoring: 25% [00:" not in seen:
                assert select.select([shown], [], [], 30)[0], seen
                seen += shown.read(1000)


def test_a_pipe_gets_no_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    with progress.stages("Starting") as report:
        report(0.25, "Restoring")
    assert capsys.readouterr().err == ""
