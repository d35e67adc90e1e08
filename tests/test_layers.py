"""The package's structure: layers, lazy imports and the public names."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import numaloc

PACKAGE = Path(numaloc.__file__).parent
# A part imports only from itself and from earlier lines.
LAYERS = [
    {"_core", "errors", "__version__"},
    {"support"},
    {"trace", "kernels"},
    {"machines"},
    {"sources"},
    {"sharing"},
    {"policies"},
    {"cost"},
    {"advice"},
    {"report"},
    {"api"},
    {"cli"},
    {"__init__", "__main__"},
]
DEPTH = {part: depth for depth, parts in enumerate(LAYERS) for part in parts}


def import_graph():
    graph = {}
    for path in PACKAGE.rglob("*.py"):
        imported = graph[".".join(path.relative_to(PACKAGE).with_suffix("").parts)] = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("numaloc"):
                names = [node.module] + [f"{node.module}.{each.name}" for each in node.names]
                imported.update(name.removeprefix("numaloc.") for name in names if "." in name)
    return graph


def test_parts_import_only_from_earlier_layers():
    for module, imported in import_graph().items():
        part = module.split(".")[0]
        for other in {name.split(".")[0] for name in imported} - {part}:
            assert DEPTH[other] < DEPTH[part], f"{module} imports {other}"


def test_the_stand_in_gpu_knows_nothing_of_triton():
    for module, imported in import_graph().items():
        if module.startswith("sources.torch"):
            assert not [name for name in imported if name.startswith("sources.triton")], module


def test_there_is_no_import_cycle():
    graph = import_graph()
    assert set(TopologicalSorter(graph).static_order()) >= set(graph)


def test_public_names_resolve_and_no_module_hides_one():
    assert all(getattr(numaloc, name) for name in numaloc.__all__)
    assert set(numaloc.__all__) & set(DEPTH) == {"kernels"}


def test_an_analysis_imports_nothing_heavy():
    code = "import numaloc, sys; numaloc.analyze('workload:softmax'); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    )
    heavy = {"torch", "triton", "dask", "pyarrow", "mtkahypar", "rich", "jinja2", "click"}
    assert heavy & set(loaded.stdout.split()) == set()
