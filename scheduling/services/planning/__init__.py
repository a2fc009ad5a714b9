"""What-ifs, counts and scale-up plans as runs. They read one revision, and never write to the history."""

from scheduling.services.planning.submitting import submit_capacity, submit_scale_up, submit_what_if

__all__ = ["submit_capacity", "submit_scale_up", "submit_what_if"]
