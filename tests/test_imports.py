"""The rules of docs/architecture.md: data flows one way, and each heavy library has its place."""

import ast
from pathlib import Path

import pytest

import rnbench

PACKAGE = Path(rnbench.__file__).parent
# A part may import those before it, and the plain modules that are not listed.
ORDER = [
    "data",
    "stats",
    "importers",
    "simulator",
    "models",
    "training",
    "planning",
    "results",
    "execution",
    "reporting",
]
ORDER += ["advice", "conformance", "study", "cli"]
ONLY_IN = {
    "ray": {"execution"},
    "wandb": {"reporting"},
    "wandb_workspaces": {"reporting"},
    "matplotlib": {"reporting", "advice"},
    "torch": {"models", "training", "planning", "execution", "advice", "conformance"},
}
FILES = {"pathlib", "os", "io", "pyarrow", "pandas", "rnbench.atomic", "rnbench.data.files"}
NEVER_IN = {"training": FILES, "stats": FILES, "models": FILES}


def imports(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("part", sorted(path.stem for path in PACKAGE.glob("[!_]*") if path.suffix in ("", ".py")))
def test_import_rules(part):
    later = ORDER[ORDER.index(part) + 1 :] if part in ORDER else ORDER
    banned = {f"rnbench.{name}" for name in later} | NEVER_IN.get(part, set())
    banned |= {library for library, homes in ONLY_IN.items() if part not in homes}
    files = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]
    broken = [
        (file.name, name)
        for file in files
        for name in imports(file)
        for ban in banned
        if f"{name}.".startswith(f"{ban}.")
    ]
    assert files and not broken


def test_every_public_name_resolves():
    assert all(getattr(rnbench, name) for name in rnbench.__all__) and "run" in rnbench.__all__
