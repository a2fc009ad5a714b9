"""Extenders without the network: their settings, the wire format, and replies kept for replay."""
