"""Array types used in signatures."""

from typing import Any

from numpy.typing import NDArray
from scipy.sparse import csr_array

type Array = NDArray[Any]
type Sparse = csr_array
