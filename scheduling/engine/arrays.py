"""Names for the arrays that the engine passes around. Unless said otherwise, each has an entry per node."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Rows = NDArray[np.intp]  # positions in the node table
Array = NDArray[Any]
