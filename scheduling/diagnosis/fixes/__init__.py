"""The smallest changes that make a pod's workload whole.

A topic's *remedy* answers one failure on one node. `search` combines remedies for the closest nodes into *plans*,
cheapest first, until the engine finds the pod a place. A plan's `procedure` is then played with the controllers in a
`rehearsal`, and kept only if the workload is better off and no other is worse. Nothing here ever touches a cluster.
"""
