"""Replays from stored history: of an attempt, and of a window of time. Also the timeline, and state downloads."""
