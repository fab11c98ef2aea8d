"""Checking the file that a command will write."""

from pathlib import Path

from manylabel._core.errors import InputError


def check_output(output: Path, *inputs: Path) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input."""
    from manylabel._core.files import check_writable

    check_writable(output)
    for path in inputs:
        if output.is_file() and path.is_file() and output.samefile(path):
            raise InputError(f"Writing {output} would replace the input {path}. Give another name.")


def check_not_data(output: Path, what: str, suffix: str) -> None:
    """Refuse a name such as test.csv for ``what`` is no data: a slip would destroy that file."""
    from manylabel.data.formats.registry import has_data_suffix

    if has_data_suffix(output):
        raise InputError(
            f"{output} is named like a data file, but {what} would be written there. "
            f"Give a name such as {output.with_suffix(suffix)}."
        )
