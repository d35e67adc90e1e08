"""Draws a report as one self-contained HTML file."""

import base64
import hashlib
import html
import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from numaloc.report.blocks import Report
from numaloc.report.values import list_ids
from numaloc.support.units import plural, printable

_FRAME_STYLE = "width: 100%; height: 760px; border: 1px solid #8884; resize: vertical"


def render(report: Report, warnings: Sequence[str], assumptions: Sequence[str]) -> str:
    style, script = _asset("report.css"), _asset("report.js")
    # Only these two can apply or run, and nothing can be fetched.
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    template = _environment().get_template("page.html")
    return template.render(
        report=report,
        warnings=warnings,
        assumptions=assumptions,
        policy=policy,
        style=style,
        script=script,
    )


def in_frame(document: str) -> str:
    """For a notebook: the page has its own styles and origin, and cannot reach the notebook's."""
    return (
        '<div><iframe title="numaloc report" sandbox="allow-scripts" allow="clipboard-write *" '
        f'style="{_FRAME_STYLE}" srcdoc="{html.escape(document)}"></iframe></div>'
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_spell_out,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["percent"] = lambda share: f"{100 * share:.5g}%"
    environment.filters.update(list_ids=list_ids, plural=plural, typeset=_typeset)
    return environment


def _typeset(figure: object) -> str:
    """Our own figures, with the signs that a terminal may lack."""
    text = re.sub(r"(?<=\d) us\b", " \N{MICRO SIGN}s", str(figure))
    return re.sub(r"(?<=\d)x\b", "\N{MULTIPLICATION SIGN}", text)


def _spell_out(value: object) -> object:
    """Control characters could reorder or hide the text around them."""
    if type(value) is str:
        return "\n".join(map(printable, value.split("\n")))
    return value


@cache
def _asset(name: str) -> Markup:
    return Markup(files(__package__).joinpath("templates", name).read_text(encoding="utf-8"))


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
