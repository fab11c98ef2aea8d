"""Checks on what a measure is given."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from manylabel._core.errors import InputError
from manylabel._core.labels import Labels, check_labels
from manylabel._core.limits import check_memory
from manylabel._core.types import Array, Matrix, Sparse


def check_truth(Y: Matrix, label_names: Sequence[str] | None = None) -> Labels:
    """The true labels, of which at least one cell must be known."""
    truth = check_labels(Y)
    if truth.unknown.nnz == truth.n_samples * truth.n_labels:
        raise InputError(
            f"There is nothing to measure: Y has no {'known cell' if truth.n_samples else 'rows'}."
        )
    if label_names is None:
        return truth
    if len(label_names) != truth.n_labels:
        raise InputError(f"Y has {truth.n_labels} labels, but label_names has {len(label_names)}.")
    return replace(truth, names=tuple(map(str, label_names)))


def check_predicted(truth: Labels, predicted: Matrix) -> Sparse:
    """The predicted sets, as a sparse pattern that lines up with ``truth``."""
    sets = check_labels(predicted, "predicted")
    _check_alignment(truth, "predicted", sets.shape, sets.names)
    if sets.has_unknown:
        row, label = (int(place[0]) for place in sets.unknown.nonzero())
        raise InputError(
            f"predicted holds NaN in row {row}, column {truth.name(label)}. Only the true labels, "
            "which are the first argument, may be unknown."
        )
    return sets.positive


def check_scores(truth: Labels, scores: Matrix) -> Array:
    """The scores, as a finite float array that lines up with ``truth``."""
    names = tuple(map(str, scores.columns)) if hasattr(scores, "columns") else None
    if sparse.issparse(scores):
        size = 8 * scores.shape[0] * scores.shape[-1]
        check_memory(size, "Filling in the sparse scores", "Measure a sample of the rows.")
        scores = scores.toarray()
    try:
        array: Array = np.asarray(scores)
        if array.dtype not in (np.float32, np.float64):
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"scores must be a matrix of numbers ({error}).") from None
    _check_alignment(truth, "scores", array.shape, names)
    if not np.isfinite([array.min(), array.max()]).all():
        row, label = np.argwhere(~np.isfinite(array))[0]
        raise InputError(
            f"scores must be finite, but row {row}, column {truth.name(label)} holds "
            f"{array[row, label]}."
        )
    return array


def _check_alignment(
    truth: Labels, what: str, shape: tuple[int, ...], names: tuple[str, ...] | None
) -> None:
    if shape != truth.shape:
        raise InputError(
            f"{what} must have Y's shape (n_samples, n_labels), {truth.shape}, not {shape}."
        )
    # A frame's default column numbers share no name with the truth, and pass.
    if names and truth.names and names != truth.names and set(names) == set(truth.names):
        raise InputError(f"{what} has Y's columns in another order. Put them in the same order.")
