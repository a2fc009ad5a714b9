"""Background runs: `queue.submit` stores one, and a worker drives its kind's steps, a slice at a time."""
