"""Which experts each token of a mixture-of-experts layer goes to."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from numaloc.errors import InputError, unknown_name
from numaloc.sources.workloads.index import Integers
from numaloc.sources.workloads.limits import MAX_TABLE_ENTRIES, check_limit
from numaloc.support.files import read_text
from numaloc.support.units import plural

Routing = Literal["shared", "disjoint", "random"]


def route(routing: str, batch: int, experts: int, top_k: int, seed: int) -> Integers:
    """The experts as [token, choice]. A file sets the number of tokens and of choices itself."""
    if routing not in get_args(Routing):
        if not Path(routing).exists() and routing.isalpha():
            raise unknown_name("routing", routing, (*get_args(Routing), "a file"))
        return _read_routing(routing, experts)
    if top_k > experts:
        raise InputError(f"top_k ({top_k}) must not exceed experts ({experts})")
    check_limit(batch * experts, MAX_TABLE_ENTRIES, "pairs of a token and an expert")
    if routing == "shared":
        return np.tile(np.arange(top_k), (batch, 1))
    if routing == "disjoint":
        return np.arange(batch * top_k).reshape(batch, top_k) % experts
    everyone = np.tile(np.arange(experts), (batch, 1))
    return np.random.default_rng(seed).permuted(everyone, axis=1)[:, :top_k]


def _read_routing(path: str, experts: int) -> Integers:
    rows = {
        where: [_expert(entry, experts, f"{path}, {where}") for entry in row]
        for where, row in _read_rows(path).items()
    }
    if not rows:
        raise InputError(f"{path} names no token; write a line of expert numbers for each")
    first, top_k = next((where, len(row)) for where, row in rows.items())
    for where, row in rows.items():
        if not row or len(row) != top_k:
            unlike = f", where {first} has {top_k}" * (where != first)
            raise InputError(
                f"{path}, {where}: {plural(len(row), 'expert')}{unlike}; each token needs the same "
                "number, at least one"
            )
    return np.array(list(rows.values()))


def _expert(entry: str, experts: int, where: str) -> int:
    """Also reads `3.0e+00`, which is how `numpy.savetxt` writes whole numbers."""
    with suppress(ValueError):
        if (number := float(entry)).is_integer() and 0 <= number < experts:
            return int(number)
    raise InputError(
        f"{where}: {entry!r} is not an expert from 0 to {experts - 1}; start a comment with '# ', "
        "or set `experts`"
    )


def _read_rows(path: str) -> dict[str, list[str]]:
    """Each token's entries, by where the file has them."""
    text = read_text(path)
    if not text.lstrip().startswith("["):
        # A comment needs its space: a spreadsheet's #N/A must not hide the rest of its line.
        uncommented = re.sub(r"(?m)#([ \t].*)?$", "", text)
        lines = (re.findall(r'[^\s,;"]+', line) for line in uncommented.splitlines())
        return {f"line {number}": row for number, row in enumerate(lines, 1) if row}
    try:
        return {
            f"token {number}": [json.dumps(entry) for entry in row]
            for number, row in enumerate(json.loads(text))
        }
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} must hold a JSON list of lists of experts: {error}") from error
