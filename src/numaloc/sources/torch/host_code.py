"""Follows a script's torch operations, to know which tensors hold values that were not computed."""

import inspect
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch
from weakref import WeakSet

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from numaloc.sources.torch.device import Device, Storage, extent_of
from numaloc.sources.uncomputed import Unknown

_OVERWRITES = ("copy_", "fill_", "zero_", "normal_", "uniform_", "random_")
_PRODUCTS = ("mm", "bmm", "addmm", "baddbmm", "matmul", "linear")
_PRINTS = (torch.Tensor.__repr__, torch.Tensor.__format__)
_EXPORTS = (
    torch.Tensor.numpy,
    torch.Tensor.tolist,
    torch.Tensor.__array__,
    torch.Tensor.__dlpack__,
    torch.Tensor.__reduce_ex__,
)
_COMPARISONS = (torch.allclose, torch.equal, torch.Tensor.allclose, torch.Tensor.equal)
_NOT_THE_SCRIPT = (
    *(str(Path(path).parent) + "/" for path in (torch.__file__, __file__)),
    f"{sysconfig.get_path('stdlib')}/contextlib",
)


def script_line() -> str:
    """The innermost line under way that is neither torch's nor ours."""
    frame = inspect.currentframe()
    while frame and frame.f_back and frame.f_code.co_filename.startswith(_NOT_THE_SCRIPT):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "the script"


def _tensors(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in _tensors(item)]
    return [value] if isinstance(value, torch.Tensor) and value.layout == torch.strided else []


class HostCode(TorchDispatchMode):  # type: ignore[misc]
    def __init__(
        self, device: Device, warn: Callable[[str], None], checkers: Sequence[tuple[Any, str]]
    ) -> None:
        super().__init__()
        self._checkers = checkers
        self._device, self._uncomputed, self._warn = device, device.uncomputed, warn
        self._on_gpu: WeakSet[Storage] = WeakSet()
        self._reported: set[tuple[str, str]] = set()
        self.paused = False
        self.has_read_unknown = False
        # Where uncomputed values became Python's, after which they cannot be followed.
        self.escape: tuple[str, Unknown] | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # it would cost seconds to import

    @contextmanager
    def watching(self, placement: AbstractContextManager[object]) -> Iterator[None]:
        """`placement` is the torch mode that stands in for the GPU."""
        self._placement = placement

        def unless_unknown(check: Callable[..., None]) -> Callable[..., None]:
            return lambda *args, **kwargs: (
                None if self._skips_check([*args, *kwargs.values()]) else check(*args, **kwargs)
            )

        with ExitStack() as stack, self, placement:
            for owner, name in [(torch.testing, "assert_close"), *self._checkers]:
                stack.enter_context(patch.object(owner, name, unless_unknown(getattr(owner, name))))
            yield

    def is_on_gpu(self, value: Any) -> bool:
        return any(tensor.untyped_storage() in self._on_gpu for tensor in _tensors(value))

    def place(self, value: Any, *, on_gpu: bool) -> None:
        for tensor in _tensors(value):
            (self._on_gpu.add if on_gpu else self._on_gpu.discard)(tensor.untyped_storage())

    def place_storage(self, storage: Storage) -> None:
        self._on_gpu.add(storage)

    def call(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Call a function of torch's Python API. Some read tensors without dispatching."""
        if func in _COMPARISONS and self._skips_check(args):
            return True
        if (func in _PRINTS or func in _EXPORTS) and (unknown := self._unknown_in(args)):
            self._report_read(unknown, escapes=func in _EXPORTS)
            with patch.object(self, "paused", True):
                return func(*args, **kwargs)
        result = func(*args, **kwargs)
        if func is torch.Tensor.__deepcopy__:
            self._follow_copy(args[0], result)
        return result

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self.paused or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        if func.is_view:
            result = func(*args, **kwargs)
            source = [each.untyped_storage() for each in _tensors(args[0])]
            # Under inference_mode, `reshape` and `to` arrive as views even when they copy.
            if any(each.untyped_storage() not in source for each in _tensors(result)):
                self._follow_copy(args[0], result)
            return result
        if func.namespace != "aten" and (key := _own_implementation(func)) is not None:
            with self, self._placement:  # a library's operator, whose own calls are followed
                return func.redispatch(torch._C.DispatchKeySet(key), *args, **kwargs)
        read, written, overwritten = _roles(func, args, kwargs)
        unknown = self._read(func, read)
        result = _call(func, args, kwargs)
        for tensor in overwritten:
            missing, (start, end) = (
                self._uncomputed.get(tensor.untyped_storage()),
                extent_of(tensor),
            )
            if missing and tensor.is_contiguous() and start <= missing.start and missing.end <= end:
                del self._uncomputed[tensor.untyped_storage()]
        self._spread(unknown, written or result)
        if not written and self.is_on_gpu(args):
            self.place(result, on_gpu=True)
        return result

    def _follow_copy(self, source: Any, copy: Any) -> None:
        self._spread(self._unknown_in(source), copy)
        self.place(copy, on_gpu=self.is_on_gpu(source))

    def _read(self, func: Any, tensors: Sequence[Any]) -> Unknown | None:
        if unknown := self._unknown_in(tensors):
            returns_number = any("Tensor" not in str(each.type) for each in func._schema.returns)
            sized_by_values = torch.Tag.dynamic_output_shape in func.tags and _name(func) != "index"
            self._report_read(unknown, escapes=returns_number or sized_by_values)
        return unknown

    def _spread(self, unknown: Unknown | None, outputs: Any) -> None:
        if unknown is not None:
            for tensor in _tensors(outputs):
                self._device.distrust(tensor, unknown)

    def _unknown_in(self, value: Any) -> Unknown | None:
        found = [
            missing.unknown
            for tensor in (_tensors(value) if self._uncomputed else ())
            if (missing := self._uncomputed.get(tensor.untyped_storage()))
            and missing.meets(*extent_of(tensor))
        ]
        return found[0].also_needing(found[1:]) if found else None

    def _report_read(self, unknown: Unknown, *, escapes: bool) -> None:
        self.has_read_unknown = True
        if escapes:
            self.escape = self.escape or (script_line(), unknown)
        self._report("the script reads {}, so what it sees is meaningless", unknown)

    def _skips_check(self, compared: Sequence[Any]) -> bool:
        """A failed comparison would end the script, and lose the launches after it."""
        if unknown := self._unknown_in(compared):
            self._report("a comparison is taken as passed, unchecked: it reads {}", unknown)
        return unknown is not None

    def _report(self, what: str, unknown: Unknown) -> None:
        if (what, unknown.cause) not in self._reported:
            self._reported.add((what, unknown.cause))
            self._warn(f"{script_line()}: {what.format(unknown.cause)}. {unknown.remedy}")


def _own_implementation(func: Any) -> Any:
    keys = torch._C.DispatchKey
    has = func.has_kernel_for_dispatch_key
    if has(keys.CPU):  # any kernel that it has for the GPU is probably native, and cannot run here
        return None
    return (
        keys.CUDA if has(keys.CUDA) else keys.CPU if has(keys.CompositeExplicitAutograd) else None
    )


def _name(func: Any) -> str:
    return str(func.overloadpacket.__name__)


def _roles(func: Any, args: Any, kwargs: Any) -> tuple[list[Any], list[Any], list[Any]]:
    """The tensors whose values an operator reads, those it writes, and those it only writes."""
    name = _name(func)
    takes_only_shapes = name.endswith("_like") or name.startswith("new_")
    read, written, overwritten = [], [], []
    for at, declared in enumerate(func._schema.arguments):
        tensors = _tensors(args[at] if at < len(args) else kwargs.get(declared.name))
        is_written = declared.alias_info is not None and declared.alias_info.is_write
        written += tensors * is_written
        if is_written and (declared.is_out or name in _OVERWRITES):
            overwritten += tensors
        elif not takes_only_shapes:
            read += tensors
    return read, written, overwritten


def _call(func: Any, args: Any, kwargs: Any) -> Any:
    """A CPU may take minutes over the half-precision product that a script checks against."""
    is_product = _name(func) in _PRODUCTS and func._overloadname == "default"
    if is_product and all(each.dtype in (torch.float16, torch.bfloat16) for each in _tensors(args)):
        return func(*(each if each is None else each.float() for each in args), **kwargs).to(
            args[0].dtype
        )
    return func(*args, **kwargs)
