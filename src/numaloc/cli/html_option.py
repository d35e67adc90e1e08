"""`--html FILE`, which any command with a result can take."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from numaloc.cli.destinations import check_destination
from numaloc.errors import InputError

if TYPE_CHECKING:
    from numaloc.api.result import Result

SaveHtml = Callable[["Result"], None]


def _check(_: click.Context, __: click.Parameter, name: str | None) -> SaveHtml:
    """Before any work, which a wrong name would otherwise waste."""
    if name is None:
        return lambda result: None
    check_destination(name)
    path = Path(name)
    if path.suffix.lower() not in (".html", ".htm") and os.path.isfile(path):  # noqa: PTH113
        # Such as a trace, where FILE was forgotten.
        raise InputError(f"--html would overwrite {name}; give a name that ends in .html")

    def save(result: "Result") -> None:
        check_destination(name)  # again, now that the sources are known
        result.save_html(path)

    return save


html_option = click.option(
    "--html",
    "save_html",
    metavar="FILE",
    callback=_check,
    help="Also write the report as a page that works offline.",
)
