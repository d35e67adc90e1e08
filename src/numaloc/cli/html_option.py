"""`--html FILE`, which any command with a result can take."""

import os
from collections.abc import Callable

import click

from numaloc.api.result import Result
from numaloc.cli.destinations import Output
from numaloc.errors import InputError

SaveHtml = Callable[[Result], None]


def _check(name: str) -> None:
    if not name.lower().endswith((".html", ".htm")) and os.path.isfile(name):  # noqa: PTH113
        # Such as a trace, where FILE was forgotten.
        raise InputError(f"--html would overwrite {name}; give a name that ends in .html")


def _saver(_: click.Context, __: click.Parameter, name: str | None) -> SaveHtml:
    return lambda result: None if name is None else result.save_html(name)


html_option = click.option(
    "--html",
    "save_html",
    metavar="FILE",
    type=Output(_check),
    callback=_saver,
    help="Also write the report as a page that works offline.",
)
