"""The base of all results: frozen dataclasses whose fields are their JSON."""

import dataclasses
from collections.abc import Mapping
from typing import Any

SCHEMA = 1


@dataclasses.dataclass(frozen=True)
class Record:
    def to_dict(self) -> dict[str, Any]:
        """The result as JSON values. Fields declared with `repr=False` are left out."""
        return {
            field.name: _to_json(getattr(self, field.name))
            for field in dataclasses.fields(self)
            if field.repr
        }


def _to_json(value: Any) -> Any:
    if value is None or type(value) in (int, float, bool):
        return value
    if isinstance(value, str):
        # A file's name may hold bytes that are not UTF-8, which JSON cannot.
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, Record):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {str(key): _to_json(item) for key, item in value.items()}
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        return value.tolist()
    return [_to_json(item) for item in value]
