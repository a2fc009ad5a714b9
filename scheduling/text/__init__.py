"""Wording that every layer shares: counts, lists, amounts and references to objects."""
