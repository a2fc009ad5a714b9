"""Template tags and filters: the parts that every page is made of."""
