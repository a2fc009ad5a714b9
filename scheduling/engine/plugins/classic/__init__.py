"""The predicates and priorities of the 2015 scheduler, as plugins. Priorities score from 0 to 10."""
