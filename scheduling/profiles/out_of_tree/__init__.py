"""Plugins that users write: the classes that they see, and how those reach the engine."""
