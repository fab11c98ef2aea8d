"""What a measure is worth where its formula divides nothing by nothing."""

import math
import warnings
from dataclasses import dataclass

import numpy as np

from manylabel._core.errors import ManylabelWarning, check_choice, list_names
from manylabel._core.labels import Labels
from manylabel._core.types import Array


@dataclass(frozen=True)
class Convention:
    """One toolkit's values for the undefined cases. None leaves a label out of the mean."""

    empty_jaccard: float  # A row, or the whole matrix, with nothing true and nothing predicted.
    empty_fscore: float  # The same for precision, recall and F.
    absent_label: float | None  # A label that is never true and never predicted.
    auprc_without_positives: float | None


CONVENTIONS = {
    "default": Convention(1.0, 1.0, None, None),
    "sklearn": Convention(0.0, 0.0, 0.0, 0.0),
    "meka": Convention(1.0, 0.0, 0.0, math.nan),
    "mulan": Convention(1.0, 1.0, 1.0, 0.0),
}


def get_convention(name: str | None) -> Convention:
    return CONVENTIONS[check_choice("convention", "default" if name is None else name, CONVENTIONS)]


def warn_left_out(truth: Labels, left_out: Array, mean: str, reason: str) -> None:
    """Name the labels that a macro average does not include."""
    if left_out.any():
        names = list_names(truth.name(int(label)) for label in np.flatnonzero(left_out))
        warnings.warn(
            f"Labels {reason} are left out of {mean}: {names}.", ManylabelWarning, stacklevel=4
        )
