"""The parts that each kind's schema is built from."""
