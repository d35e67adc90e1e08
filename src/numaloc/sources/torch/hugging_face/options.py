"""What to run. Reading and checking it needs neither torch nor transformers."""

import json
import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from numaloc.errors import InputError, LimitError, unknown_name
from numaloc.support.files import StrPath, read_text
from numaloc.support.records import Record

Phase = Literal["decode", "prefill", "train"]

MAX_LAYERS = 1024
MAX_WEIGHT_BYTES = 1 << 38  # of one tensor
MAX_TOKENS = 1 << 26
MAX_NEW_TOKENS = 1 << 18
_FILE_NAME = "config.json"
_LAYER_COUNTS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers")
_SNIFFED_BYTES = 1 << 20
_MODEL_TYPE = re.compile(rb'"model_type"\s*:')


@dataclass(frozen=True)
class StepOptions(Record):
    """For decode, `tokens` is the context. An expert's share goes as 1 / rank ** `skew`."""

    phase: Phase = "decode"
    tokens: int = 2048
    batch: int = 1
    checkpoint: bool = False
    skew: float = 0
    seed: int = 0

    def __post_init__(self) -> None:
        if self.phase not in get_args(Phase):
            raise unknown_name("phase", self.phase, get_args(Phase))
        for name, least in (("tokens", 1), ("batch", 1), ("seed", 0)):
            if type(value := getattr(self, name)) is not int or value < least:
                raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}")
        if not 0 <= self.skew < math.inf:
            raise InputError(f"skew must be 0 or more, not {self.skew}")
        if self.checkpoint and self.phase != "train":
            raise InputError("--checkpoint needs a backward pass; add --phase train")
        for what, count, limit in (
            ("tokens in a batch", self.batch * self.tokens, MAX_TOKENS),
            ("new tokens in a step", self.new_tokens, MAX_NEW_TOKENS),
        ):
            if count > limit:
                raise LimitError(f"{count:,} {what} are over the limit of {limit:,}; use fewer")

    @property
    def new_tokens(self) -> int:
        """Those that pass through the model, over all sequences."""
        return self.batch * (1 if self.phase == "decode" else self.tokens)


def config_file(source: object) -> Path | None:
    """The configuration that `source` names, as a file or as a model's folder, if it names one."""
    if not isinstance(source, str | os.PathLike):
        return None
    with suppress(OSError, ValueError):  # reading it as a trace will name the fault
        path = Path(source, _FILE_NAME) if Path(source).is_dir() else Path(source)
        # A tracer's log is JSON too.
        if path.is_file() and path.stat().st_size <= _SNIFFED_BYTES:
            return path if _MODEL_TYPE.search(path.read_bytes()) else None
    return None


def read_config(source: StrPath | Mapping[str, Any]) -> dict[str, Any]:
    config: Any = source
    name = "the configuration"
    if not isinstance(source, Mapping):
        name = str(path := config_file(source) or source)
        text = read_text(path)
        try:
            config = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name} is not JSON ({error}); give a model's config.json") from error
    if not isinstance(config, Mapping) or not isinstance(config.get("model_type"), str):
        raise InputError(f'{name} has no "model_type"; give a Hugging Face model\'s config.json')
    for part in (config, config.get("text_config")):
        counts = [part.get(key) for key in _LAYER_COUNTS] if isinstance(part, Mapping) else []
        if any(isinstance(each, int) and not 0 < each <= MAX_LAYERS for each in counts):
            raise LimitError(f"{name} must have from 1 to {MAX_LAYERS:,} layers")
    return dict(config)
