"""The public names, read from the package's stub file without importing any of them."""

import ast
from pathlib import Path

_STUB = Path(__file__).parent.with_name("__init__.pyi")

MODULE_OF: dict[str, str] = {
    alias.name: str(statement.module)
    for statement in ast.parse(_STUB.read_text(encoding="utf-8")).body
    if isinstance(statement, ast.ImportFrom) and statement.module != "manylabel"
    for alias in statement.names
}
