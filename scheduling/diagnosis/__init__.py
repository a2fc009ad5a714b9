"""From an attempt to what an operator needs: the cause, the numbers behind it, and fixes that were tried.

`Diagnoser` needs the snapshot. The rest works from a stored matrix and, at most, a few nodes with their pods.
"""
