"""Rows of index and value pairs, as sparse ARFF, LIBSVM and Extreme Classification text hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from manylabel._core.types import Array, Sparse
from manylabel.data.dataset import Dataset, is_frame
from manylabel.data.tables.table import number_text

_MOST_DIGITS = 15  # More might not be exact as a float.
_BLOCK_CELLS = 2**18
_NUMBER_BYTES = b"0123456789+-.eE"


@dataclass(frozen=True)
class Pairs:
    """The arrays of a CSR matrix whose width is not known yet."""

    indptr: Array
    indices: Array
    values: Array

    @classmethod
    def of_rows(cls, rows: Sequence[dict[int, float]]) -> "Pairs":
        ordered = [pair for row in rows for pair in sorted(row.items())]
        return cls(
            np.cumsum([0, *map(len, rows)]),
            np.array([index for index, _ in ordered], dtype=np.int64),
            np.array([value for _, value in ordered], dtype=np.float64),
        )

    @property
    def width(self) -> int:
        return int(self.indices.max(initial=-1)) + 1

    def row_of(self, pair: int) -> int:
        return int(np.searchsorted(self.indptr, pair, "right")) - 1

    def to_csr(self, width: int) -> Sparse:
        index = np.int32 if width < 2**31 else np.int64  # scikit-learn takes 32 bits only.
        arrays = self.values, self.indices.astype(index), self.indptr.astype(index)
        matrix = sparse.csr_array(arrays, shape=(len(self.indptr) - 1, width), copy=True)
        matrix.eliminate_zeros()
        return matrix


def parse_plain_pairs(rows: Sequence[str], within: str, between: str) -> Pairs | None:
    """Parse rows such as ``3:0.5 7:1`` all at once, or give None if any is not just so.

    This is the fast path: it makes no Python object for a pair. Extra spaces, unordered indices
    and errors are left to the caller's own parser, which can name the line.
    """
    counts = [row.count(within) for row in rows]
    text = (between.join(filter(None, rows)) + between).encode()
    n_pairs = sum(counts)
    if not any(rows):
        return Pairs.of_rows([{} for _ in rows])
    if text.translate(None, _NUMBER_BYTES) != (within + between).encode() * n_pairs:
        return None
    characters = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero((characters == ord(within)) | (characters == ord(between)))
    lengths = np.diff(ends, prepend=-1) - 1
    indices = _whole_numbers(characters, ends[::2], lengths[::2])
    if indices is None or not lengths.all():
        return None
    values = _whole_numbers(characters, ends[1::2], lengths[1::2])
    if values is None:
        values = parse_plain_rows([text[:-1].decode().replace(within, between)], between)
        if values is None:
            return None
        values = values[0, 1::2]
    indptr = np.cumsum([0, *counts])
    rises = np.append(np.diff(indices, prepend=-1) > 0, True)
    rises[indptr] = True
    return Pairs(indptr, indices, values.astype(np.float64)) if rises.all() else None


def parse_plain_rows(rows: Sequence[str], delimiter: str) -> Array | None:
    """Parse equally long rows of numbers in C, or give None if they are anything else."""
    try:
        values = np.loadtxt(rows, delimiter=delimiter, comments=None, ndmin=2)
    except ValueError:
        return None
    return None if np.isinf(values).any() else values


def numeric_blocks(dataset: Dataset) -> Iterator[tuple[slice, Sparse]]:
    """The features in blocks of rows, as canonical CSR, for a writer."""
    X, n_rows = dataset.X, len(dataset)
    n_cells = (X.nnz if sparse.issparse(X) else X.size + dataset.Y.size) + n_rows
    step = max(_BLOCK_CELLS * n_rows // max(n_cells, 1), 1)
    for start in range(0, n_rows, step):
        rows = slice(start, start + step)
        values = X.iloc[rows].to_numpy(float, na_value=np.nan) if is_frame(X) else X[rows]
        block = sparse.csr_array(values.astype(np.float64))
        block.sum_duplicates()
        yield rows, block


def format_pairs(
    matrix: Sparse, within: str, between: str, first_index: int, missing: str = "nan"
) -> list[str]:
    """Each row of a CSR matrix as text such as ``3:0.5 7:1``."""
    cells = zip(matrix.indices.tolist(), map(number_text, matrix.data.tolist()), strict=True)
    pairs = [f"{index + first_index}{within}{value or missing}" for index, value in cells]
    return [between.join(pairs[start:stop]) for start, stop in pairwise(matrix.indptr.tolist())]


def _whole_numbers(characters: Array, ends: Array, lengths: Array) -> Array | None:
    """The numbers that stop before ``ends``, read one decimal place at a time."""
    longest = int(lengths.max())
    if longest > _MOST_DIGITS:
        return None
    numbers = np.zeros(len(ends), dtype=np.int64)
    for place in range(longest):
        digits = characters.take(ends - (place + 1), mode="clip") - np.uint8(ord("0"))
        digits *= lengths > place
        if digits.max() > 9:  # Bytes below "0" have wrapped around.
            return None
        numbers += digits * np.int64(10**place)
    return numbers
