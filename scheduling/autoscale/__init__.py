"""Scale-up advice, as cluster-autoscaler decides it.

groups (who can grow) → estimator (an option for each) → expanders (one wins) → rounds (again, until nothing helps)
→ plan (checked against the scheduler itself).
"""
