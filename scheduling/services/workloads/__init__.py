"""Workloads' states: surveying a revision to store them, and reading them back for pages."""
