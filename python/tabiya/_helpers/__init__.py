"""The program's way to formats that only a Python library reads. See app/cli/python_helper.h."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy.typing as npt

Tensors: TypeAlias = Mapping[str, npt.NDArray[Any]]
