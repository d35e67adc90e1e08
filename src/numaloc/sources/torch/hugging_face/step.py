"""Runs the step, and keeps its operators."""

import inspect
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from transformers import AttentionInterface, cache_utils
from transformers.integrations import moe

from numaloc.errors import InputError, NumalocError
from numaloc.machines import Machine
from numaloc.sources.torch.calls import Call
from numaloc.sources.torch.gpu import StandInGpu
from numaloc.sources.torch.hugging_face.build import IMPLEMENTATION, build_model, offline
from numaloc.sources.torch.hugging_face.options import StepOptions
from numaloc.sources.torch.hugging_face.serving import Engine
from numaloc.sources.torch.modelled import OperatorModels
from numaloc.sources.torch.models.launcher import target_of
from numaloc.sources.torch.recorder import OperatorRecorder
from numaloc.sources.torch.tensors import GPU, unseen
from numaloc.sources.uncomputed import Unknown
from numaloc.trace.instances import Instance
from numaloc.trace.model import Lifetime


@dataclass(frozen=True)
class Step:
    """`token_bytes` has, for each layer's KV cache, a token's bytes and the most that it keeps."""

    instances: list[Instance]
    lifetimes: tuple[Lifetime, ...]
    token_bytes: list[tuple[int, int | None]]
    warnings: tuple[str, ...]


def trace_step(
    config: Mapping[str, Any], options: StepOptions, machine: Machine, models: OperatorModels
) -> Step:
    run = _Run(options, machine, models)
    with (
        offline(),
        warnings.catch_warnings(action="ignore"),
        _blaming(config),
        ExitStack() as stack,
    ):
        implementations = {IMPLEMENTATION: run.engine.attention}
        stack.enter_context(patch.dict(AttentionInterface._global_mapping, implementations))
        stack.enter_context(patch.object(moe, "_grouped_mm", run.engine.grouped_product))
        for owner in (torch, torch.Tensor):
            stack.enter_context(patch.object(owner, "topk", run.engine.routed(owner.topk)))
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.enter_context(torch.set_grad_enabled(options.phase == "train"))
        return run.step(build_model(config, run.warnings.append))


@contextmanager
def _blaming(config: Mapping[str, Any]) -> Iterator[None]:
    try:
        yield
    except (NumalocError, MemoryError):
        raise
    except Exception as error:
        cause = textwrap.shorten(f"{type(error).__name__}: {error}", 400)
        raise InputError(
            f"this {config['model_type']} model could not be built or run ({cause}); check its "
            "configuration"
        ) from error


class _Run:
    def __init__(self, options: StepOptions, machine: Machine, models: OperatorModels) -> None:
        self._options = options
        self._gpu = StandInGpu(target_of(machine), lambda _: None, self._observe)
        self._gpu.operators.computes_meaningless = False
        self._gpu.operators.fuses_all_attention = True
        self._recorder = OperatorRecorder(self._gpu.device, models)
        self.engine = Engine(self._gpu, self._recorder.ledger, options)
        self._instances: list[Instance] = []
        self._is_recording = True
        self._logits: Any = None  # held, since the step leaves them alive
        self.warnings: list[str] = []

    def step(self, model: Any) -> Step:
        options, recorder = self._options, self._recorder
        cache = cache_utils.DynamicCache(config=model.config)
        if any(isinstance(each, cache_utils.DynamicCompressedLayer) for each in cache.layers):
            raise InputError(
                f"{model.config.model_type} picks or compresses its keys, which numaloc has no "
                "model of"
            )
        with unseen():
            for tensor in (*model.parameters(), *model.buffers()):
                self._gpu.device.own(tensor)
                self._gpu.device.distrust(tensor, Unknown("a weight"))
        limit = getattr(model.config, "max_position_embeddings", None)
        if isinstance(limit, int) and options.tokens > limit:
            self.warnings.append(f"{options.tokens:,} tokens are past the model's own {limit:,}")
        shape = options.batch, options.new_tokens // options.batch
        drawn = np.random.default_rng(options.seed).integers(model.config.vocab_size, size=shape)
        with self._gpu.running(), recorder.modules.following():
            ids = torch.tensor(drawn, device=GPU)
            recorder.ledger.mark(ids, "inputs")
            if options.phase == "train":
                self._train(model, ids)
            else:
                self._logits = self._infer(model, ids, cache)
            lifetimes = recorder.ledger.lifetimes
        if self._gpu.reads.escape:
            self.warnings.append(
                f"{self._gpu.reads.escape[0]}: the model looks at values that depend on its "
                "weights, and was given zeros; with real ones it may run other operators"
            )
        found = (*self.warnings, *recorder.models.take_warnings())
        return Step(self._instances, lifetimes, self.engine.token_bytes, found)

    def _observe(self, call: Call) -> None:
        if self._is_recording and (instance := self._recorder.instance(call)):
            self._instances.append(instance)

    def _train(self, model: Any, ids: Any) -> None:
        model.train()
        if self._options.checkpoint:
            model.gradient_checkpointing_enable({"use_reentrant": False})
        model(input_ids=ids, labels=ids, use_cache=False).loss.backward()

    def _infer(self, model: Any, ids: Any, cache: Any) -> Any:
        forward = _forward(model.eval(), cache)
        recurrent = [
            each for each in cache.layers if isinstance(each, cache_utils.LinearAttentionLayer)
        ]
        if self._options.phase == "decode":
            if recurrent:  # they take their one-token path only once they have a state
                with patch.object(self, "_is_recording", False):
                    forward(ids.repeat(1, 2))
            self.engine.absorb_latent_attention(model)
        for layer in cache.layers:
            if isinstance(layer, cache_utils.DynamicLayer):
                self.engine.keep_in_place(layer)
        logits = forward(ids)
        self._recorder.ledger.mark([vars(each) for each in recurrent], "kv_cache")
        if not (recurrent or self.engine.token_bytes):
            self.warnings.append("the model made no use of a KV cache, so none is counted")
        return logits


def _forward(model: Any, cache: Any) -> Callable[[Any], Any]:
    """As a server does, it computes the logits of the last token alone."""
    parameters = inspect.signature(model.forward).parameters
    wanted = {"cache": cache, "past_key_values": cache, "cache_params": cache}
    given = next(({name: each} for name, each in wanted.items() if name in parameters), {})
    given |= {"logits_to_keep": 1} if "logits_to_keep" in parameters else {}
    return lambda ids: model(input_ids=ids, use_cache=True, **given).logits
