"""A made-up cluster with six hours of history. Only the story is written down: the engine makes every decision."""

from scheduling.services.demo.playing import submit_demo

__all__ = ["submit_demo"]
