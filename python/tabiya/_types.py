import os
from typing import TypeAlias

import numpy as np
import numpy.typing as npt

StrPath: TypeAlias = str | os.PathLike[str]
Array: TypeAlias = npt.NDArray[np.float32]
Batch: TypeAlias = tuple[Array, Array, Array]
