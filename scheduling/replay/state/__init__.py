"""One attempt's state as a file from which `schedviz explain` gives the same answer."""
