"""Turning what a user names as datasets into one form: all the rows, and their own split."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse

from manylabel._core.errors import InputError, list_names
from manylabel.data.catalogue import catalogue
from manylabel.data.dataset import Dataset, concatenate
from manylabel.data.fetch import fetch_files
from manylabel.data.io import read_dataset

_ROLES = {"train": "train|training", "validation": "validation|valid|val|dev", "test": "test"}
_NOT_DATA = re.compile(r"^\.|^readme|^licen[cs]e|labels\.txt$|\.(xml|json|md|html|model)$", re.I)


@dataclass(frozen=True)
class Source:
    """A dataset's training, validation and test rows, in that order. Unsplit, all are training."""

    name: str
    rows: Dataset
    n_validation: int = 0
    n_test: int = 0


def load_sources(datasets: Any, **reading: Any) -> list[Source]:
    """Read and name each of `compare`'s datasets. ``reading`` goes to `read_dataset`."""
    if isinstance(datasets, Mapping):
        sources = [replace(_load(one, reading), name=str(name)) for name, one in datasets.items()]
    else:
        many = isinstance(datasets, Iterable) and not isinstance(datasets, str | Dataset)
        sources = [_load(one, reading) for one in _pair_files(datasets if many else [datasets])]
    if not sources:
        raise InputError("There is no dataset to compare on.")
    return _with_distinct_names(sources)


def _load(given: Any, reading: dict[str, Any]) -> Source:
    if isinstance(given, Source):
        return given
    if isinstance(given, str | PathLike) and Path(given).is_dir():
        folder = Path(given)
        return replace(_load(_files_in(folder), reading), name=folder.resolve().name)
    if isinstance(given, str | PathLike) and not Path(given).exists():
        if entry := catalogue().get(str(given).lower()):
            paths = fetch_files(entry, entry.parts, None)
            return replace(_load([paths[part] for part in entry.parts], {}), name=entry.name)
        raise InputError(
            f"{given} is neither a file, a folder nor a public dataset. See `manylabel fetch`."
        )
    if hasattr(given, "train") and hasattr(given, "test"):
        given = [getattr(given, role) for role in _ROLES if hasattr(given, role)]
    parts: list[Any] = list(given) if isinstance(given, tuple | list) else [given]
    if not 1 <= len(parts) <= 3 or not all(isinstance(p, Dataset | str | PathLike) for p in parts):
        raise InputError(
            "Each dataset must be a Dataset, a file, a folder, the result of generate, or a tuple "
            f"(train, test) or (train, validation, test), not a {type(given).__name__} like this."
        )
    first = parts[0] if isinstance(parts[0], Dataset) else read_dataset(parts[0], **reading)
    rest = [p if isinstance(p, Dataset) else read_dataset(p, like=first) for p in parts[1:]]
    name = first.name if first is parts[0] else _name_of(Path(parts[0]), bool(rest))
    for part, origin in zip([first, *rest], parts, strict=True):
        if 0 in part.Y.shape:
            lacking = "labels. Say where they are with --labels" if len(part) else "rows"
            raise InputError(f"{name if origin is part else origin} has no {lacking}.")
    return Source(
        name,
        _join(name, [first, *rest]) if rest else first,
        n_validation=len(rest[0]) if len(rest) == 2 else 0,
        n_test=len(rest[-1]) if rest else 0,
    )


def _role(path: Path) -> tuple[str | None, str]:
    """Which part of a split a file's name says that it is, and the name without that word."""
    for role, words in _ROLES.items():
        if found := re.search(rf"(?:^|[-_. ])(?:{words})(?=$|[-_. ])", path.name, re.I):
            return role, path.name[: found.start()] + path.name[found.end() :]
    return None, path.name


def _name_of(path: Path, is_split: bool) -> str:
    name = re.sub(r"(\.xc)?\.\w+(\.gz|\.bz2|\.xz)?$", "", _role(path)[1] if is_split else path.name)
    return name.strip("-_. ") or path.resolve().parent.name


def _pair_files(given: Iterable[Any]) -> list[Any]:
    """Join listed files such as x-train.arff and x-test.arff into one dataset with a split."""
    groups: dict[object, list[Any]] = {}
    for position, one in enumerate(given):
        path = Path(one) if isinstance(one, str | PathLike) else None
        is_part = path is not None and path.is_file() and _role(path)[0]
        key = (path.resolve().parent, _role(path)[1]) if path and is_part else position
        groups.setdefault(key, []).append(one)
    paired: list[Any] = []
    for group in groups.values():
        split = _in_split_order([Path(one) for one in group]) if len(group) > 1 else None
        paired.extend([split] if split else group)
    return paired


def _in_split_order(files: Sequence[Path]) -> list[Path] | None:
    by_role = {_role(file)[0]: file for file in files}
    if len(by_role) < len(files) or "train" not in by_role or None in by_role:
        return None
    return [by_role[role] for role in _ROLES if role in by_role]


def _files_in(folder: Path) -> list[Path]:
    files = sorted(f for f in folder.iterdir() if f.is_file() and not _NOT_DATA.search(f.name))
    if len(files) == 1:
        return files
    split = _in_split_order([file for file in files if _role(file)[0]])
    if split is None or len(split) < 2:
        holds = list_names(file.name for file in files) if files else "no data file"
        raise InputError(
            f"{folder} holds {holds}. A dataset's folder has one file, or one with 'train' and "
            "one with 'test' in its name. Otherwise, name the files themselves."
        )
    return split


def _join(name: str, parts: list[Dataset]) -> Dataset:
    first = parts[0]
    for part in parts[1:]:
        if tuple(part.feature_names) != tuple(first.feature_names) or not (
            set(first.label_names) <= set(part.label_names)
        ):
            raise InputError(
                f"The parts of {name} have different columns. Read the later ones with like=train."
            )
    # A tag that only later rows carry is a label that the earlier rows lack.
    label_names = list(dict.fromkeys(label for part in parts for label in part.label_names))
    return concatenate([_with_labels(part, label_names) for part in parts])


def _with_labels(part: Dataset, label_names: list[str]) -> Dataset:
    cells = sparse.coo_array(part.Y)
    columns = pd.Index(label_names).get_indexer(list(part.label_names))[cells.col]
    Y = sparse.csr_array((cells.data, (cells.row, columns)), shape=(len(part), len(label_names)))
    return replace(part, Y=Y, label_names=label_names, ids=None)


def _with_distinct_names(sources: list[Source]) -> list[Source]:
    uses, taken = Counter(source.name for source in sources), {source.name for source in sources}
    named = []
    for source in sources:
        if uses[source.name] > 1:
            candidates = (f"{source.name} {number + 1}" for number in range(2 * len(sources)))
            source = replace(source, name=next(name for name in candidates if name not in taken))
            taken.add(source.name)
        named.append(source)
    return named
