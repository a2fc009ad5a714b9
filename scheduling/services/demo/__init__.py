"""A made-up cluster with six hours of history. Only the story is written down: the engine makes every decision."""
