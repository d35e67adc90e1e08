"""Builds a model with no weights, from the code that ships in transformers and no other."""

import copy
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import huggingface_hub.constants
import torch
import transformers
from transformers.models.auto import CONFIG_MAPPING, MODEL_FOR_CAUSAL_LM_MAPPING

from numaloc.errors import InputError, LimitError
from numaloc.sources.torch.hugging_face.options import MAX_WEIGHT_BYTES
from numaloc.support.units import format_bytes

IMPLEMENTATION = "numaloc"
# These would choose code to fetch, or outputs that a server does not keep.
_IGNORED_KEYS = """
    auto_map custom_pipelines quantization_config attn_implementation _attn_implementation
    _attn_implementation_internal experts_implementation _experts_implementation
    _experts_implementation_internal output_attentions output_hidden_states gradient_checkpointing
    return_dict torchscript"""
_DTYPES = (torch.bfloat16, torch.float16, torch.float32)


@contextmanager
def offline() -> Iterator[None]:
    """Some models fetch kernels or the configurations of their parts. They also log much."""
    verbosity = transformers.logging.get_verbosity()
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, USE_HUB_KERNELS="0", HF_HUB_OFFLINE="1"))
        stack.enter_context(patch.object(huggingface_hub.constants, "HF_HUB_OFFLINE", True))
        stack.callback(transformers.logging.set_verbosity, verbosity)
        transformers.logging.set_verbosity(transformers.logging.CRITICAL)
        yield


def build_model(given: Mapping[str, Any], warn: Callable[[str], None]) -> Any:
    """On the meta device. Of a model that also takes images or sound, only the language model."""
    if (kind := given["model_type"]) not in CONFIG_MAPPING:
        raise InputError(
            f"transformers {transformers.__version__} has no model of type {kind!r}, and numaloc "
            "runs no code that a configuration names; set model_type to one with the same layers"
        )
    whole = CONFIG_MAPPING[kind].from_dict(_without_ignored(copy.deepcopy(dict(given))))
    config = whole if whole.is_encoder_decoder else whole.get_text_config(decoder=True)
    if type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING or config.is_encoder_decoder:
        raise InputError(
            f"{kind!r} is no decoder-only language model; trace a script that runs it, with "
            "`numaloc capture --torch-ops`"
        )
    if config is not whole:
        warn(f"only the language model of {kind} is run")
    dtype = next((each for each in (whole.dtype, config.dtype) if each in _DTYPES), _DTYPES[0])
    if given.get("quantization_config"):
        name = str(dtype).removeprefix("torch.")
        warn(f"quantization_config is not followed: the weights are taken as {name}")
    architecture = MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
    attention = "sdpa" if architecture._supports_sdpa else "eager"
    if architecture._can_set_attn_implementation():
        attention = IMPLEMENTATION
    else:
        warn(f"{kind} has attention code of its own, which may copy the KV heads or store scores")
    experts = "grouped_mm" if architecture._can_set_experts_implementation() else "eager"
    with torch.device("meta"):
        model = architecture._from_config(
            config, dtype=dtype, attn_implementation=attention, experts_implementation=experts
        )
    for name, weight in model.named_parameters():
        if weight.nbytes > MAX_WEIGHT_BYTES:
            raise LimitError(
                f"{name} takes {format_bytes(weight.nbytes)}, past the limit of "
                f"{format_bytes(MAX_WEIGHT_BYTES)} for one tensor; check the configuration's sizes"
            )
    if experts == "eager" and any("Expert" in type(each).__name__ for each in model.modules()):
        warn(f"{kind} has code of its own for its experts, which may read every one of them")
    return model


def _without_ignored(config: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_ignored(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if key not in _IGNORED_KEYS.split()
    }
