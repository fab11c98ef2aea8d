"""Files with a name on each line, which name the labels or features that a file only numbers."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from manylabel._core.errors import InputError, list_names
from manylabel._core.types import FilePath
from manylabel.data.names import repeated
from manylabel.data.source import Source

LABELS_SUFFIX, FEATURES_SUFFIX = ".labels.txt", ".features.txt"


def find_label_list(source: Source) -> Path | None:
    """``x.labels.txt`` beside ``x.tsv``, or else the folder's ``labels.txt``."""
    if own := source.beside(LABELS_SUFFIX):
        return own
    shared = source.path and source.path.with_name("labels.txt")
    return shared if shared and shared.is_file() else None


def read_name_list(path: FilePath) -> list[str]:
    with closing(Source(path)) as source:
        names = [line.strip() for block in source.blocks() for line in block.lines]
    while names and not names[-1]:
        names.pop()
    if "" in names:
        problem = "the line is empty, which leaves the numbers of later names in doubt. Remove it."
        raise source.error(problem, names.index("") + 1)
    if twice := repeated(names):
        raise source.error(f"it lists {list_names(twice)} more than once.")
    return names


def name_list_text(names: Sequence[str]) -> str:
    if unfit := [name for name in names if not name.strip() or "\n" in name or "\r" in name]:
        raise InputError(f"The name {list_names(unfit)} does not fit on a line. Rename it.")
    return "".join(f"{name}\n" for name in names)
