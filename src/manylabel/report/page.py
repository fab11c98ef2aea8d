"""Rendering one self-contained HTML page, in which every value is escaped."""

import math
from functools import cache
from numbers import Integral
from typing import Any

import jinja2

from manylabel import __version__
from manylabel._core.files import atomic_write
from manylabel._core.types import FilePath


def render_page(template: str, **context: Any) -> str:
    """Fill a template from ``templates/``, which extends ``page.html``."""
    return _environment().get_template(template).render(version=__version__, **context)


def write_page(path: FilePath, template: str, **context: Any) -> None:
    """Render a page, and replace ``path`` with it."""
    page = render_page(template, **context)
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))


def format_number(value: Any, digits: int = 3) -> str:
    """A count or a measure as a table shows it; a missing value is a dash."""
    if isinstance(value, Integral):
        return f"{value:,}"
    return "\N{EN DASH}" if value is None or math.isnan(value) else f"{value:,.{digits}f}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("manylabel.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = format_number
    return environment
