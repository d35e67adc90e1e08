"""A pytest plugin that makes `numaloc._core` the extension that was built with a sanitizer.

It is loaded by path, because an editable install would win over PYTHONPATH.
"""

import importlib.util
import os
import sys
from pathlib import Path

import numaloc

assert "numaloc._core" not in sys.modules, "the normal extension was imported first"
(path,) = Path(os.environ["NUMALOC_SANITIZED_CORE"]).glob("_core*.so")
spec = importlib.util.spec_from_file_location("numaloc._core", path)
numaloc._core = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(numaloc._core)

# Child processes run the normal extension, and some tests limit their address space.
del os.environ["LD_PRELOAD"]
