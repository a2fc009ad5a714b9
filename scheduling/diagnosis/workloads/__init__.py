"""Follows each workload's pods from desired to ready, and says at which stage they stop, and why."""
