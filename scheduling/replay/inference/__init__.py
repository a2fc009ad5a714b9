"""Learns how a scheduler scores from the nodes that it chose.

scoring (the configurations that are considered) → evidence (how likely each makes the choices) → search.
"""
