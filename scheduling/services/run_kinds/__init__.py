"""A module for each kind of run. A `RunKind` in any of them is found without being named elsewhere."""
