"""Real programs for tests to run against."""

from tests.support.programs import free_port, require, wait_for

__all__ = ["free_port", "require", "wait_for"]
