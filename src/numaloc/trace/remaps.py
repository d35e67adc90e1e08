"""Workgroup remaps as a few lines of integer arithmetic.

A remap takes the id that the hardware hands out to the id whose work it should do. Each step is
one-to-one on [0, num_workgroups) for every grid size and die count, so any chain of them is too.
The same statements are evaluated here and emitted as code. They hold `+ - * // %`, `<`, `min`,
`max` and `where`; no value is negative, and no divisor is zero even in the unchosen side of a
`where`, so Python, Triton and C++ agree on them.
"""

from dataclasses import dataclass
from functools import cache
from types import CodeType

import numpy as np
from numpy.typing import NDArray

from numaloc.support.units import plural

Statement = tuple[str, str]

_FUNCTIONS = {"min": np.minimum, "max": np.maximum, "where": np.where}


@dataclass(frozen=True)
class DieChunks:
    """Undoes round-robin dealing, so that each die works through runs of `chunk` ids.

    With no `chunk` each die gets one run. `dealt` is how many ids the hardware gives a die at once.
    Ids past the last whole round of chunks are split evenly, or stay put with `keep_tail`.
    """

    chunk: int | None = None
    dealt: int = 1
    keep_tail: bool = False

    def __str__(self) -> str:
        if self.chunk is None:
            return "give each die one contiguous block of ids"
        return f"give each die runs of {self.chunk:,} ids"

    def statements(self) -> list[Statement]:
        if self.chunk is None:
            return self._split("pid", "pid", "num_workgroups", "")
        setup = [
            ("chunk", str(self.chunk)),
            ("offset", "pid % (num_dies * chunk)"),
            ("start", "pid - offset"),
            ("size", "min(num_workgroups - start, num_dies * chunk)"),
        ]
        if not self.keep_tail:
            return setup + self._split("pid", "offset", "size", "start + ")
        return [
            *setup,
            *self._split("moved", "offset", "size", "start + "),
            ("pid", "where(size < num_dies * chunk, pid, moved)"),
        ]

    def _split(self, target: str, index: str, size: str, start: str) -> list[Statement]:
        if self.dealt == 1:
            return [
                ("die", f"{index} % num_dies"),
                ("before", f"die * ({size} // num_dies) + min(die, {size} % num_dies)"),
                (target, f"{start}before + {index} // num_dies"),
            ]
        return [
            ("dealt", str(self.dealt)),
            ("turn", "num_dies * dealt"),
            ("lead", f"{index} % turn - {index} % dealt"),
            ("before", f"lead * ({size} // turn) + min(lead, {size} % turn)"),
            (target, f"{start}before + {index} // turn * dealt + {index} % dealt"),
        ]


@dataclass(frozen=True)
class Bands:
    """Reads the ids as rows of `columns` cells and walks down the columns, `window` rows at a time.

    A cell is `run` consecutive ids. With no `window` this is a transposition. The last band may be
    short, and ids past the last whole row stay put.
    """

    columns: int
    window: int | None = None
    run: int = 1

    def __str__(self) -> str:
        cells = (
            plural(self.columns, "id") if self.run == 1 else f"{self.columns:,} x {self.run:,} ids"
        )
        bands = "" if self.window is None else f" in bands of {plural(self.window, 'row')}"
        return f"walk rows of {cells} column by column{bands}"

    def statements(self) -> list[Statement]:
        cell = "pid" if self.run == 1 else "cell"
        lines = [("columns", str(self.columns))]
        if self.run == 1:
            lines += [("rows", "num_workgroups // columns")]
        else:
            lines += [("run", str(self.run)), ("cell", "pid // run")]
            lines += [("rows", "num_workgroups // run // columns")]
        if self.window is None:
            lines += [("height", "max(rows, 1)")]
            moved = f"{cell} % height * columns + {cell} // height"
        else:
            lines += [
                ("window", str(self.window)),
                ("top", f"{cell} // columns // window * window"),
                ("height", "max(min(rows - top, window), 1)"),
                ("inside", f"{cell} - top * columns"),
            ]
            moved = "(top + inside % height) * columns + inside // height"
        return [
            *lines,
            ("moved", moved if self.run == 1 else f"({moved}) * run + pid % run"),
            ("pid", f"where({cell} < rows * columns, moved, pid)"),
        ]


Step = DieChunks | Bands


@dataclass(frozen=True)
class Remap:
    """Steps, applied to the hardware's id in turn. With none it is the identity."""

    steps: tuple[Step, ...] = ()

    def __str__(self) -> str:
        return ", then ".join(map(str, self.steps)) or "keep the order"

    def apply(
        self, pids: NDArray[np.int64], num_workgroups: int, num_dies: int
    ) -> NDArray[np.int64]:
        values = {"num_workgroups": num_workgroups, "num_dies": num_dies, "pid": pids}
        for step in self.steps:
            for name, expression in step.statements():
                values[name] = eval(_compiled(expression), _FUNCTIONS, values)
        return np.asarray(values["pid"], np.int64)


def permute_axes(extents: tuple[int, ...], order: tuple[int, ...]) -> tuple[Bands, ...]:
    """Steps that walk a grid with axis order[0] fastest, order[1] next, and so on."""
    wanted = [axis for axis in order if extents[axis] > 1]
    layout = sorted(wanted)
    steps: list[Bands] = []
    run = 1
    for position, axis in enumerate(wanted):
        found = layout.index(axis)
        passed = int(np.prod([extents[each] for each in layout[position:found]], dtype=np.int64))
        if passed > 1:
            window = None if found == len(layout) - 1 else extents[axis]
            steps.append(Bands(passed, window, run))
        layout.insert(position, layout.pop(found))
        run *= extents[axis]
    return tuple(reversed(steps))


@cache
def _compiled(expression: str) -> CodeType:
    return compile(expression, "<remap>", "eval")
