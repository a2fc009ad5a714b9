"""Going over the past again: differences between attempts, replayed windows, and the state of one attempt."""
