"""The archive: a watcher moves ended versions and routine bindings out of their tables, into compressed blocks.

A row is in its table or in one block, never in neither. So there are two ways to read the past:

- A `Selection` reads the table and the blocks together, and writes nothing.
- `restore` copies a selection's rows back into their table for some minutes, for queries that join, sort and count.

The present needs neither, since nothing that still holds is archived.
"""

from scheduling.services.archive.restoring import restore
from scheduling.services.archive.selection import Selection, select
