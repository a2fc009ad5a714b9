"""One attempt's state as a file from which `schedviz explain` gives the same answer."""

from scheduling.replay.state.file import State, cut_state

__all__ = ["State", "cut_state"]
