"""The package's shape: imports run one way, and starting is cheap."""

import ast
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


def test_no_module_imports_itself_by_any_route():
    paths = {
        ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in ROOT.rglob("*.py")
    }
    graph = {module: set(imported(path, paths)) & set(paths) for module, path in paths.items()}
    order = list(TopologicalSorter(graph).static_order())
    assert (
        order.index("ctxkeeper.transcript")
        < order.index("ctxkeeper.keeper")
        < order.index("ctxkeeper.driver")
    )


def test_importing_the_package_and_its_command_loads_nothing_heavy():
    script = "import sys, ctxkeeper, ctxkeeper.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"pydantic", "numpy", "openai", "anthropic", "sqlalchemy", "tiktoken"} & set(loaded)


def test_every_public_name_exists():
    assert [getattr(ctxkeeper, name).__name__ for name in ctxkeeper.__all__] == ctxkeeper.__all__
