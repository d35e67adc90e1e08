"""Functions that users name as `FILE.py:FUNCTION`: their own workloads, policies and remaps."""

import hashlib
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from numaloc.errors import InputError, NumalocError, unknown_name


def names_function(spec: str) -> bool:
    """Whether `spec` points into a Python file, as opposed to naming something built in."""
    return ".py:" in spec or spec.endswith(".py")


def load_function(spec: str) -> Callable[..., Any]:
    """Run the file of `FILE.py:FUNCTION` as a module, and return that function."""
    file, _, name = spec.rpartition(":")
    if not file or not name.isidentifier():
        raise InputError(f"{spec!r} does not name a function; write it as FILE.py:FUNCTION")
    module = _run_module(Path(file).expanduser())
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        defined = [
            key
            for key, value in vars(module).items()
            if inspect.isfunction(getattr(value, "fn", value))  # as under @triton.jit
            and value.__module__ == module.__name__
        ]
        if not defined:
            raise InputError(f"{file} defines no function; add `def {name}(...)` to it")
        raise unknown_name(f"function in {file}:", name, defined)
    return function


@contextmanager
def blaming(file: str | Path) -> Iterator[None]:
    """Turn whatever the code in `file` raises into one message that names its line."""
    try:
        yield
    except (Exception, SystemExit) as error:
        path = Path(file).expanduser().resolve()
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if Path(frame.filename) == path]
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, SyntaxError) and not lines:
            lines, cause = [error.lineno], f"SyntaxError: {error.msg}"
        where = f"{file}, line {lines[-1]}" if lines and lines[-1] else str(file)
        if isinstance(error, InputError):
            raise type(error)(f"{where}: {error}") from error
        raise InputError(
            f"{where}: {error if isinstance(error, NumalocError) else cause}"
        ) from error


def _run_module(file: Path) -> ModuleType:
    try:
        source = file.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from error
    path = file.resolve()
    module = ModuleType(f"numaloc_user_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    # Dataclasses look their module up by name, and a script expects to import its neighbours.
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    with blaming(file):
        exec(compile(source, path, "exec"), vars(module))
    return module
