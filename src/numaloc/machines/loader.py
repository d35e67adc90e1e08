"""Finds a machine by name or path, and follows its `extends`."""

import functools
import tomllib
from pathlib import Path
from typing import Any

from numaloc.errors import InputError, unknown_name
from numaloc.machines.fields import build
from numaloc.machines.schema import FORMAT, Machine
from numaloc.support.files import StrPath, read_text

MachineSpec = Machine | StrPath

_PRESETS = Path(__file__).with_name("presets")
_MAX_FILE_BYTES = 1 << 20


def preset_names() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.toml"))


def load_machine(machine: MachineSpec) -> Machine:
    """A preset by name, a TOML file by path, or the `Machine` itself."""
    if isinstance(machine, Machine):
        return machine
    path = machine_file(machine)
    return _load_preset(path) if path.parent == _PRESETS else _load(path)


def machine_file(name: StrPath, folder: Path = Path()) -> Path:
    """The file of a preset, or else the file of that name in `folder`."""
    if isinstance(name, str) and name.lower() in preset_names():
        return _PRESETS / f"{name.lower()}.toml"
    path = folder / name
    if str(name) and (path.suffix == ".toml" or len(Path(name).parts) > 1 or path.exists()):
        return path
    raise unknown_name("machine", str(name), preset_names())


def _load(path: Path, extended_by: tuple[Path, ...] = ()) -> Machine:
    fields = _read(path)
    try:
        version = fields.pop("format", FORMAT)
        if type(version) is not int:
            raise InputError(f"format must be a whole number, as in format = {FORMAT}")
        if version != FORMAT:
            raise InputError(
                f"format is {version!r}, and this numaloc reads format {FORMAT}; upgrade numaloc"
            )
        fields = {"name": path.stem, "description": ""} | fields
        if "extends" not in fields:
            return build(Machine, fields)
        base = machine_file(str(fields.pop("extends")), path.parent)
        chain = (*extended_by, path.resolve())
        if base.resolve() in chain:
            raise InputError(f"extends {base}, which leads back here; extend a preset instead")
        return _load(base, chain).with_fields(fields)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


_load_preset = functools.cache(_load)


def _read(path: Path) -> dict[str, Any]:
    if path.is_file() and path.stat().st_size > _MAX_FILE_BYTES:
        raise InputError(f"{path} is over 1 MB, so it is not a machine file")
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. `numaloc machines mi300x` prints an example"
        ) from error
