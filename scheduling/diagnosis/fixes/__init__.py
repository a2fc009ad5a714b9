"""The smallest changes that make a pod fit.

A topic's *remedy* answers one failure on one node. `search` combines remedies for the closest nodes, cheapest first,
and keeps only the plans under which the engine finds a place. Nothing here ever touches a cluster.
"""
