"""A remap as Python, Triton and HIP source, all from the statements that were simulated.

Only numbers and our own words go into the text: no name from the user's trace does.
"""

import ast
from collections.abc import Callable, Iterator

from numaloc.trace.remaps import Remap

_PURPOSE = "The id whose work `pid` should do. One-to-one for every grid size and die count."
_MAX_LEADING_LINES = 12


def python_source(remap: Remap, num_dies: int, grid: tuple[int, int, int]) -> str:
    return _joined(
        *_comment("#", _usage(grid, ("x", "y", "z"), ("gx", "gy", "gz"))),
        f"def remap(pid, num_workgroups, num_dies={num_dies}):",
        f'    """{_PURPOSE}"""',
        *_body(remap, "#", lambda name, value: f"{name} = {_choice(value, '{1} if {0} else {2}')}"),
        "    return pid",
    )


def triton_source(remap: Remap, num_dies: int, grid: tuple[int, int, int]) -> str:
    def assign(name: str, value: str) -> str:
        spelt = value.replace("min(", "tl.minimum(").replace("max(", "tl.maximum(")
        return f"{name} = {spelt.replace('where(', 'tl.where(')}"

    ids = tuple(f"tl.program_id({axis})" for axis in range(3))
    extents = tuple(f"tl.num_programs({axis})" for axis in range(3))
    return _joined(
        "import triton",
        "import triton.language as tl",
        "",
        "",
        *_comment("#", _usage(grid, ids, extents)),
        "@triton.jit",
        f"def remap(pid, num_workgroups, num_dies: tl.constexpr = {num_dies}):",
        f'    """{_PURPOSE}"""',
        *_body(remap, "#", assign),
        "    return pid",
    )


def hip_source(remap: Remap, num_dies: int, grid: tuple[int, int, int]) -> str:
    declared = {"pid"}

    def assign(name: str, value: str) -> str:
        declaration = "" if name in declared else "unsigned "
        declared.add(name)
        spelt = _choice(value, "{0} ? {1} : {2}").replace("//", "/")
        return f"{declaration}{name} = {spelt};"

    body = list(_body(remap, "//", assign))
    text = "\n".join(body)
    # Spelt out because HIP's own min and max exist on the device alone.
    helpers = [
        f"    const auto {name} = [](unsigned a, unsigned b) {{ return a {sign} b ? a : b; }};"
        for name, sign in (("min", "<"), ("max", ">"))
        if f"{name}(" in text
    ]
    unused = [f"    (void){name};" for name in ("num_workgroups", "num_dies") if name not in text]
    ids = tuple(f"blockIdx.{axis}" for axis in "xyz")
    extents = tuple(f"gridDim.{axis}" for axis in "xyz")
    usage = [f"unsigned {line.replace('//', '/')};" for line in _usage(grid, ids, extents)]
    return _joined(
        f"// {_PURPOSE}",
        *_comment("//", usage),
        "#if defined(__HIPCC__) || defined(__CUDACC__)",
        "__host__ __device__",
        "#endif",
        "inline unsigned remap(unsigned pid, unsigned num_workgroups, "
        f"unsigned num_dies = {num_dies}) {{",
        *helpers,
        *unused,
        *body,
        "    return pid;",
        "}",
    )


def is_only_a_remap(source: bytes) -> bool:
    """Whether it is one of the texts above, and not a kernel into which one was pasted."""
    before, purpose, after = source.partition(_PURPOSE.encode())
    _, end, rest = after.partition(b"return pid")
    is_alone = before.count(b"\n") <= _MAX_LEADING_LINES and not rest.strip(b";}\r\n")
    return bool(purpose and end) and is_alone


def _usage(grid: tuple[int, int, int], ids: tuple[str, ...], extents: tuple[str, ...]) -> list[str]:
    """How to call the remap, and how to split its linear id where the grid has several axes."""
    if grid[1] == grid[2] == 1:
        return [f"pid = remap({ids[0]}, {extents[0]})"]
    names = ("gx", "gy", "gz")
    named = ", ".join(f"{name} = {value}" for name, value in zip(names, extents, strict=True))
    splits = "pid_x = pid % gx, pid_y = pid // gx % gy, pid_z = pid // (gx * gy)"
    separator = ", " if ids[0].startswith("blockIdx") else "; "
    return [
        *([named.replace(", ", separator)] if extents != names else []),
        f"pid = remap({ids[0]} + gx * ({ids[1]} + gy * {ids[2]}), gx * gy * gz)",
        splits.replace(", ", separator),
    ]


def _comment(mark: str, usage: list[str]) -> list[str]:
    return [
        f"{mark} In the kernel, whose grid has under 2^31 workgroups:",
        *(f"{mark}     {line}" for line in usage),
    ]


def _body(remap: Remap, mark: str, assign: Callable[[str, str], str]) -> Iterator[str]:
    for step in remap.steps:
        yield f"    {mark} {str(step).capitalize()}."
        yield from (f"    {assign(name, value)}" for name, value in step.statements())


def _choice(expression: str, template: str) -> str:
    """A `where(condition, a, b)`, which is always a whole statement, in another syntax."""
    call = ast.parse(expression, mode="eval").body
    if isinstance(call, ast.Call) and expression.startswith("where("):
        return template.format(*map(ast.unparse, call.args))
    return expression


def _joined(*lines: str) -> str:
    return "\n".join(lines) + "\n"
