"""What the stand-in GPU's memory holds: bytes on the host, or the operator that would give them.

A storage's contents are never changed while a deferred operator still has to read them. Writing
to the storage gives it new contents instead, so deferred operators can run late and in any order.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from weakref import WeakSet, ref

import numpy as np
import torch

from numaloc.sources.torch.tensors import Layout, Storage, Tensor, map_leaves, tensors_in, unseen

_PRODUCTS = ("aten::mm", "aten::bmm", "aten::addmm", "aten::baddbmm")


class Contents:
    """With neither bytes nor a maker they are zeros, which take no memory until they are used."""

    def __init__(self, size_bytes: int, host: Storage | None = None) -> None:
        self.size_bytes, self._host = size_bytes, host
        self.maker: Deferred | None = None
        self.readers: WeakSet[Deferred] | None = None

    def host(self) -> Storage:
        if self.maker is not None:
            _run_with_inputs(self.maker)
        if self._host is None:
            with unseen():
                zeros = torch.from_numpy(np.zeros(self.size_bytes, np.uint8))
                self._host = zeros.untyped_storage() if self.size_bytes else torch.UntypedStorage()
        return self._host

    def for_writing(self, writer: "Deferred | None" = None) -> "Contents":
        """These contents, or a copy if an operator other than `writer` has yet to read them."""
        host = self.host()
        if all(each is writer for each in self.readers or ()):
            return self
        with unseen():
            return Contents(self.size_bytes, host.clone())

    def fill(self, layout: Layout, values: Tensor) -> None:
        """Take an operator's result, which the host's kernel may have laid out in another way."""
        storage = values.untyped_storage()
        if Layout.of(values) == layout and storage.nbytes() == self.size_bytes:
            self._host = storage
        elif values.numel() == (own := layout.on(self.host())).numel():
            own.copy_(values.reshape(layout.shape))


class View(NamedTuple):
    """A tensor as it was when an operator was called."""

    contents: Contents
    layout: Layout


class Deferred:
    """An operator that has been called, and will run on the host if its results are needed.

    Its tensors are given as views. `updates` has the new contents of each storage that it writes,
    by the old ones, and `results` has a view for each tensor that it makes.
    """

    def __init__(
        self,
        func: Any,
        arguments: tuple[Sequence[Any], Mapping[str, Any]],
        updates: Mapping[Contents, Contents],
        results: Sequence[View | None],
    ) -> None:
        self._func, self._arguments = func, arguments
        self._default_dtype = torch.get_default_dtype()
        self.seed: int | None = None
        self.inputs: list[Contents] = []
        map_leaves(arguments, View, lambda view: self.inputs.append(view.contents))
        for contents in self.inputs:
            contents.readers = contents.readers or WeakSet()
            contents.readers.add(self)
        # Outputs are held weakly: the operator lasts only as long as someone could ask for them.
        self._updates = {old: ref(new) for old, new in updates.items()}
        self._results = [view and (ref(view.contents), view.layout) for view in results]
        for contents in self._outputs():
            contents.maker = self

    def _outputs(self) -> list[Contents]:
        held = [*self._updates.values(), *(each[0] for each in self._results if each)]
        return [contents for each in held if (contents := each())]

    def run(self) -> None:
        """Its inputs must have been computed."""
        written = {old: old.for_writing(self) for old in self._updates}
        args, kwargs = map_leaves(
            self._arguments,
            View,
            lambda view: view.layout.on(written.get(view.contents, view.contents).host()),
        )
        with self._as_when_called():
            returned = tensors_in(call_on_host(self._func, args, kwargs))
        self.cancel()
        for old, new in self._updates.items():
            if contents := new():
                contents._host = written[old].host()
        for result, values in zip(self._results, returned, strict=False):
            if result and (contents := result[0]()):
                contents.fill(result[1], values)

    def cancel(self) -> None:
        for contents in self._outputs():
            contents.maker = None
        for contents in self.inputs:
            (contents.readers or WeakSet()).discard(self)

    @contextmanager
    def _as_when_called(self) -> Iterator[None]:
        dtype, generator = torch.get_default_dtype(), torch.default_generator
        state = None if self.seed is None else generator.get_state()
        try:
            torch.set_default_dtype(self._default_dtype)
            if self.seed is not None:
                generator.manual_seed(self.seed)
            yield
        finally:
            torch.set_default_dtype(dtype)
            if state is not None:
                generator.set_state(state)


def _run_with_inputs(wanted: Deferred) -> None:
    """With no recursion, since a training loop leaves a chain of any length."""
    pending = [wanted]
    with unseen(), torch._C._DisableAutocast():
        while pending:
            if maker := next((each.maker for each in pending[-1].inputs if each.maker), None):
                pending.append(maker)
            else:
                pending.pop().run()


def call_on_host(func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """A CPU may take minutes over a product in half precision, and seconds in single."""
    if func.name() in _PRODUCTS and args[0].dtype in (torch.float16, torch.bfloat16):
        return func(*(each.float() for each in args), **kwargs).to(args[0].dtype)
    if func.name() == "aten::histc" and not args[0].is_floating_point():  # only a GPU has it
        return func(args[0].double(), *args[1:], **kwargs).to(args[0].dtype)
    return func(*args, **kwargs)
