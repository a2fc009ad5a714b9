"""Expanders choose which node group grows. These names are the ones for writing a custom expander."""

from scheduling.autoscale.expanders.base import Context, Expander, Narrowed, Option
from scheduling.autoscale.expanders.chain import Chain, build_chain

__all__ = ["Chain", "Context", "Expander", "Narrowed", "Option", "build_chain"]
