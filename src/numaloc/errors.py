"""The errors that numaloc raises on purpose. Each message names the cause and the remedy."""

import difflib
from collections.abc import Iterable


class NumalocError(Exception):
    """Base of all numaloc's errors."""


class InputError(NumalocError, ValueError):
    """A file, name or argument cannot be used."""


class LimitError(InputError):
    """The input is past one of the stated limits."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest known one."""
    choices = list(known)
    by_lower_case = {each.lower(): each for each in choices}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    hint = f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
    listed = f"Choose from: {', '.join(choices)}" if choices else "There are none"
    return InputError(f"unknown {kind} {name!r}.{hint} {listed}")


def missing_extra(extra: str, purpose: str) -> NumalocError:
    """The error for an optional dependency that is not installed."""
    return NumalocError(
        f"{purpose} needs the {extra!r} extra: in numaloc's checkout, run pip install '.[{extra}]'"
    )
