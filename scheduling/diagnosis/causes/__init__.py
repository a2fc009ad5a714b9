"""Why no node fits. Each module tells of one kind of blocker: its sentence, and the facts behind it."""
