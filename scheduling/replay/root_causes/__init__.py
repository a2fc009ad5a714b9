"""Finds the changes behind a backlog: each recent one is undone in a trial, and the pods that then get a node counted.

suspects (changes that could matter, each with its undoing) → backlog (a trial) → search (which trials) → wording.
"""
