"""The rules of docs/architecture.md: data flows one way, and each heavy library has its place."""

import ast
import graphlib
import re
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
    "learners",
    "evaluation",
    "planning",
    "results",
    "execution",
    "reporting",
    "inference",
    "decisions",
    "conformance",
    "study",
    "cli",
]
ONLY_IN = {
    "ray": {"execution"},
    "wandb": {"reporting"},
    "wandb_workspaces": {"reporting"},
    "altair": {"reporting"},
    "vl_convert": {"reporting"},
    "torch": {"models", "training", "learners", "execution"},
}
FILES = {"pathlib", "os", "io", "pyarrow", "pandas", "rnbench.atomic", "rnbench.data.files"}
NEVER_IN = {"training": FILES, "stats": FILES, "models": FILES, "learners": FILES, "evaluation": FILES}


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


def test_no_module_imports_itself_in_a_circle():
    """Imports inside functions and for type checking count too."""
    files = {".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts): file for file in PACKAGE.rglob("*.py")}
    files = {name.removesuffix(".__init__"): file for name, file in files.items()}
    needs = {
        module: {name if name in files else name.rpartition(".")[0] for name in imports(file)} & files.keys()
        for module, file in files.items()
    }
    # Any module may read the package's version.
    assert len(list(graphlib.TopologicalSorter(needs | {"rnbench": set()}).static_order())) == len(files)


def test_only_the_learners_ask_what_kind_a_model_is():
    asking = re.compile(r"\.adapter\b|\.gpu\b|learners\.(networks|estimators|regressors|stacks)")
    assert {file.parent.name for file in PACKAGE.rglob("*.py") if asking.search(file.read_text())} == {"learners"}


def test_every_public_name_resolves():
    assert all(getattr(rnbench, name) for name in rnbench.__all__) and "run" in rnbench.__all__
