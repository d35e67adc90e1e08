"""Acting on a module when, and only if, someone else imports it."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType


@contextmanager
def when_imported(actions: Mapping[str, Callable[[ModuleType], None]]) -> Iterator[None]:
    """Each action gets the submodule of its name: at once if that is loaded, or else once it is."""

    class Finder:
        @staticmethod
        def find_spec(name: str, path: Sequence[str] | None, _: object = None) -> ModuleSpec | None:
            spec = PathFinder.find_spec(name, path) if name in actions else None
            if spec is not None and spec.loader is not None:
                execute = spec.loader.exec_module

                def execute_and_act(module: ModuleType) -> None:
                    execute(module)
                    if finder in sys.meta_path:
                        actions[name](module)

                spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
            return spec

    finder = Finder()
    for name in actions.keys() & sys.modules.keys():
        actions[name](sys.modules[name])
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
