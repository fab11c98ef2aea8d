"""Options that mean the same in every command."""

from typing import Annotated

import typer

LabelsOption = Annotated[
    str | None,
    typer.Option(
        "--labels",
        help="The columns of tags, or of 0 and 1, by name, list or pattern; a count of first "
        "columns (negative: last); or a MULAN XML file. Found by itself where evident.",
    ),
]
IdOption = Annotated[
    str | None, typer.Option("--id", help="The column that identifies a row. Never a feature.")
]
TextOption = Annotated[
    list[str] | None, typer.Option("--text", help="Read this column as text. May be repeated.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object, not tables.")]
SeedOption = Annotated[int, typer.Option("--seed", min=0, help="The seed of all random choices.")]
JobsOption = Annotated[int, typer.Option("--jobs", help="Threads to use; -1 is every core.")]
SchedulerOption = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Spread the work over this Dask cluster."),
]
