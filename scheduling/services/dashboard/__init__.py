"""What the pages read: summaries of stored rows. Nothing here writes, or builds a snapshot."""
