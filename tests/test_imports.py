"""The package's shape: imports run one way, and starting is cheap."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import ctxkeeper

ROOT = Path(ctxkeeper.__file__).parent


def imported(path, modules):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module:
            for name in node.names:
                yield f"{node.module}.{name.name}" if f"{node.module}.{name.name}" in modules else node.module


def import_graph():
    """What each module imports, also inside a function or only for its types."""
    paths = {
        ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in ROOT.rglob("*.py")
    }
    return {module: set(imported(path, paths)) & set(paths) for module, path in paths.items()}


def test_no_module_imports_itself_by_any_route():
    graph = import_graph()
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph) > 100


def test_imports_point_down_the_list_in_the_architecture_page():
    page = (Path(__file__).parents[1] / "docs/architecture.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (`.*?) \|", page.partition("## Layers")[2].partition("\n## ")[0], re.MULTILINE)
    layers = [name for row in rows for name in re.findall(r"`(\w+)", row)]
    upward = [
        (module, other)
        for module, others in import_graph().items()
        for other in others
        if module not in ("ctxkeeper", "ctxkeeper.__main__")
        and layers.index(other.split(".")[1]) < layers.index(module.split(".")[1])
    ]
    assert not upward


def test_importing_the_package_and_its_command_loads_nothing_heavy():
    script = "import sys, ctxkeeper, ctxkeeper.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"pydantic", "numpy", "openai", "anthropic", "sqlalchemy", "tiktoken"} & set(loaded)


def test_every_public_name_exists():
    assert [getattr(ctxkeeper, name).__name__ for name in ctxkeeper.__all__] == ctxkeeper.__all__
