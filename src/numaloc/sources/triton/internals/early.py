"""Triton's compiler, stopped long before the end, where nearly all of its time would go."""

from dataclasses import replace
from typing import Any

from triton import knobs
from triton._C.libtriton import amd, ir, nvidia, passes
from triton.compiler import make_backend

from numaloc.errors import InputError
from numaloc.sources.targets import Target
from numaloc.sources.triton.binary import Binary
from numaloc.sources.triton.internals.autotuned import Variant, as_unusable
from numaloc.sources.triton.internals.compiled import convert_module, parse_module
from numaloc.sources.triton.internals.driver import gpu_target
from numaloc.sources.triton.ir import Block
from numaloc.sources.triton.kernel import Compilation
from numaloc.trace.model import Resources

Module = Any  # of MLIR

# Any version that has all the instructions will do for laying out shared memory.
_PTX_VERSION = 87


class EarlyCompiler:
    """Variants that differ only in their options share their IR up to the layouts."""

    def __init__(self, target: Target) -> None:
        self._target, self._context = target, ir.context()
        ir.load_dialects(self._context)
        make_backend(gpu_target(target)).load_dialects(self._context)
        self._printed: dict[str, str] = {}
        self._programs: dict[str, Block] = {}

    @property
    def copies_to_lds(self) -> bool:
        """Whether a prefetched tile goes straight to the LDS, and not through registers."""
        asked = knobs.amd.use_async_copy if self._target.backend == "hip" else None
        return self._target.arch != "gfx942" if asked is None else bool(asked)

    def outline(self, variant: Variant) -> Compilation:
        """As far as the accesses' layouts, so with no pipelining and no binary."""
        function, target, waves = variant.src.fn, self._target, variant.options.num_warps
        variant.check_lanes()
        if variant.options.num_ctas != 1 or function.is_gluon():
            raise InputError("it is written in Gluon or has num_ctas above 1")
        module, key = self._ttir(variant), variant.src.hash()
        manager = ir.pass_manager(self._context)
        if key in self._programs:
            passes.ttir.add_rewrite_tensor_descriptor_to_pointer(manager)
        else:  # which also rewrites the descriptors
            self._programs[key] = convert_module(module, self._context, lowered=False)
        passes.ttir.add_convert_to_ttgpuir(
            manager, f"{target.backend}:{target.arch}", waves, target.lanes_per_wave, 1
        )
        passes.ttgpuir.add_coalesce(manager)
        manager.run(module, "numaloc")
        return Compilation(
            function.__name__,
            function.fn.__code__.co_filename,
            self._programs[key],
            convert_module(module, self._context, lowered=True),
            target.name,
            Binary((), 0, 0),
            Resources(waves, target.lanes_per_wave),
        )

    def lds_bytes(self, variant: Variant) -> int:
        """What the finished kernel would take. This costs as much as several outlines."""
        module, target = self._stage(variant, "ttgir", self._ttir(variant)), self._target
        manager = ir.pass_manager(self._context)
        passes.convert.add_scf_to_cf(manager)
        if target.backend == "hip":
            try:
                amd.passes.ttgpuir.add_allocate_shared_memory(manager, target.arch)
            except TypeError:  # Triton 3.6 takes no architecture
                amd.passes.ttgpuir.add_allocate_shared_memory(manager)
        else:
            nvidia.passes.ttgpuir.add_allocate_shared_memory_nv(manager, target.arch, _PTX_VERSION)
        manager.run(module, "numaloc")
        return int(module.get_int_attr("ttg.shared"))

    def _ttir(self, variant: Variant) -> Module:
        """A new module each time, since passes change it in place."""
        if (key := variant.src.hash()) in self._printed:
            module = parse_module(self._printed[key], self._context)
            module.context = self._context
            return module
        # The checks for overflow are dead code here, and slow to build.
        backend, options = variant.backend, replace(variant.options, sanitize_overflow=False)
        helpers = backend.get_codegen_implementation(options), backend.get_module_map()
        with as_unusable():
            module = variant.src.make_ir(gpu_target(self._target), options, *helpers, self._context)
        module = self._stage(variant, "ttir", module)
        self._printed[key] = module.str()
        return module

    def _stage(self, variant: Variant, name: str, module: Module) -> Module:
        stages: dict[str, Any] = {}
        variant.backend.add_stages(stages, variant.options, variant.src.language)
        with as_unusable():
            return stages[name](module, {})
