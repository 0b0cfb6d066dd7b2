"""Conversion of R's data frames, matrices and genomic ranges to pandas and SciPy."""

from typing import Any

import numpy as np
import pandas as pd
from rdata.missing import R_INT_NA
from rdata.parser import RObjectType
from scipy.sparse import coo_array, csc_array, csr_array, vstack

from multiome_bench.errors import InputError
from multiome_bench.io.readers.r_serialization import RValue
from multiome_bench.numerics.sparse import iter_chunks
from multiome_bench.utils.typing import Array, Sparse

NUMERIC_TYPES = (RObjectType.LGL, RObjectType.INT, RObjectType.REAL)
# The general matrices of the Matrix package, by the first letter of the entry type and the layout.
MATRIX_CLASSES = frozenset(f"{entry}g{layout}Matrix" for entry in "dln" for layout in "CRTe")


def convert_data_frame(table: RValue) -> pd.DataFrame:
    """Convert a data.frame, a tibble or Bioconductor's DataFrame, without its nested columns.

    The index is a `RangeIndex` unless the row names are strings.
    """
    if table.type is RObjectType.S4:
        columns = table.get_attribute("listData")
        row_names = table.find_attribute("rownames") or table.get_attribute("nrows")
    else:
        columns, row_names = table, table.get_attribute("row.names")
    if row_names.type is RObjectType.STR:
        index = pd.Index(row_names.load_strings(), dtype=str)
    else:
        numbers = row_names.load_numbers()
        # R abbreviates the row names 1:n as c(NA, -n).
        is_abbreviated = len(numbers) == 2 and numbers[0] == R_INT_NA
        has_count = is_abbreviated or table.type is RObjectType.S4
        index = pd.RangeIndex(abs(int(numbers[-1])) if has_count else len(numbers))
    converted: dict[str, Any] = {}
    for name, column in columns.list_items():
        values = convert_vector(column)
        if values is not None and len(values) == len(index):
            # Like R's make.unique(), so that the name selects the first column, as it does in R.
            unique_name, suffix = name, 0
            while unique_name in converted:
                suffix += 1
                unique_name = f"{name}.{suffix}"
            converted[unique_name] = values
    return pd.DataFrame(converted, index=index)


def convert_vector(vector: RValue) -> Any:
    """Convert an atomic vector, a factor or an Rle to an array. Anything else gives None."""
    if "Rle" in vector.classes:
        values = convert_vector(vector.get_attribute("values"))
        lengths = vector.get_attribute("lengths").load_numbers(np.int64)
        return None if values is None else values.repeat(lengths)
    if vector.type is RObjectType.STR:
        return pd.array(vector.load_strings(), dtype=str)
    if vector.type not in NUMERIC_TYPES:
        return None
    values = vector.load_numbers()
    if (levels := vector.get_names("levels")) is not None:
        # A level may be NA, as after addNA(), or repeated.
        level_codes, categories = pd.factorize(pd.Index(levels, dtype=str))
        codes = np.append(-1, level_codes)[np.where(values > 0, values, 0)]
        return pd.Categorical.from_codes(codes, categories, ordered="ordered" in vector.classes)
    if "Date" in vector.classes:
        return pd.to_datetime(vector.load_numbers(np.float64), unit="D").strftime("%Y-%m-%d").array
    if "integer64" in vector.classes:
        integers = values.view(np.int64)
        return pd.arrays.IntegerArray(integers, integers == np.iinfo(np.int64).min)
    if vector.type is RObjectType.REAL:
        return np.where(np.isnan(values), np.nan, values)
    is_missing = values == R_INT_NA
    if vector.type is RObjectType.LGL:
        return pd.arrays.BooleanArray(values != 0, is_missing) if is_missing.any() else values != 0
    return pd.arrays.IntegerArray(values, is_missing) if is_missing.any() else values


def is_in_memory_matrix(matrix: RValue) -> bool:
    """Return whether `convert_matrix` supports `matrix`."""
    return matrix.type in NUMERIC_TYPES or not MATRIX_CLASSES.isdisjoint(matrix.classes)


def get_matrix_shape(matrix: RValue) -> tuple[int, int]:
    """Return R's `dim()` of a matrix."""
    shape = matrix.find_attribute("Dim") or matrix.get_attribute("dim")
    row_count, column_count = shape.load_numbers().tolist()
    return row_count, column_count


def get_dimension_names(matrix: RValue, axis: int) -> pd.Index | None:
    """Return the row names (`axis` 0) or column names (`axis` 1) of a matrix, if it has them."""
    names = matrix.find_attribute("Dimnames") or matrix.find_attribute("dimnames")
    if not names or (axis_names := names.list_items()[axis][1]).is_null():
        return None
    return pd.Index(axis_names.load_strings(), dtype=str)


def convert_matrix(matrix: RValue) -> Sparse:
    """Convert an R matrix of features × cells to a float32 CSR array of cells × features.

    The slots of a dgCMatrix are the CSR arrays of its transpose, so they are not copied.
    """
    feature_count, cell_count = get_matrix_shape(matrix)
    shape = cell_count, feature_count
    layout = matrix.classes[0][2] if matrix.type is RObjectType.S4 else "e"
    if layout == "e":
        entries = matrix.get_attribute("x") if matrix.type is RObjectType.S4 else matrix
        dense = entries.load_numbers(np.float32).reshape(shape)
        blocks = [csr_array(dense[chunk]) for chunk in iter_chunks(*shape)]
        return vstack(blocks, format="csr") if blocks else csr_array(dense)
    # The slots are loaded in the order of the file.
    first, second = (
        matrix.get_attribute(slot).load_numbers()
        for slot in {"C": "ip", "R": "pj", "T": "ij"}[layout]
    )
    if (entries_slot := matrix.find_attribute("x")) is None:
        values: Array = np.ones(len(second if layout == "R" else first), np.float32)
    else:
        values = entries_slot.load_numbers(np.float32)
    try:
        if layout == "T":
            return coo_array((values, (second, first)), shape).tocsr()
        if layout == "C":
            counts = csr_array((values, first, second), shape)
        else:
            counts = csc_array((values, second, first), shape)
        counts.check_format()
    except ValueError as error:
        raise InputError(f"its {matrix.classes[0]} is corrupt ({error}).") from error
    return counts.tocsr()


def format_ranges(ranges: RValue) -> pd.Index:
    """Name each range of a GRanges `chrom:start-end`, with the same numbers, as Signac does."""
    intervals = ranges.get_attribute("ranges")
    starts = intervals.get_attribute("start").load_numbers(np.int64)
    ends = starts + intervals.get_attribute("width").load_numbers(np.int64) - 1
    chromosomes = pd.Index(convert_vector(ranges.get_attribute("seqnames"))).astype(str)
    return chromosomes + ":" + pd.Index(starts).astype(str) + "-" + pd.Index(ends).astype(str)
