"""The import rules of docs/architecture.md: two independent products on one base, and a place for each library."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

import rnbench

PACKAGE = Path(rnbench.__file__).parent
# Each package of the base may import those before it.
BASE = [
    "utils",
    "registry",
    "data",
    "stats",
    "preprocessing",
    "io",
    "datasets",
    "training",
    "models",
    "runtime",
    "fits",
]
MAY_IMPORT = {package: BASE[:index] for index, package in enumerate(BASE)} | {
    "simulator": ["datasets"],
    "benchmark": BASE,
    "surrogate": BASE,
    "decisions": [*BASE, "surrogate"],
    "reporting": [*BASE, "benchmark", "surrogate", "decisions"],
    "cli": [*BASE, "benchmark", "surrogate", "decisions", "reporting"],
}
# The public functions that write a page call the reporting package. Batched training recognises the public layers.
EXCEPTIONS = {
    "rnbench.benchmark.study": "rnbench.reporting",
    "rnbench.decisions.whatif": "rnbench.reporting",
    "rnbench.training": "rnbench.models.layers",
}
LIBRARY_HOMES = {
    "ray": ["runtime", "benchmark.execution", "fits.data_parallel"],
    "wandb": ["reporting.wandb"],
    "wandb_workspaces": ["reporting.wandb"],
    "altair": ["reporting.html"],
    "vl_convert": ["reporting.html"],
    "torch": ["training", "models", "benchmark.execution", "fits.data_parallel"],
}
FILE_ACCESS = ["pathlib", "os", "io", "pyarrow", "rnbench.io", "rnbench.utils.atomic", "rnbench.data.files"]
WITHOUT_FILE_ACCESS = ["stats", "preprocessing", "training", "models"]

FILES = {
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for file in PACKAGE.rglob("*.py")
}


def imported_names(file):
    """Yield everything that a file imports, also inside functions and for type checking."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


IMPORTS = {module: set(imported_names(file)) for module, file in FILES.items()}
# The top-level package is left out, because any module may read its version.
DEPENDENCIES = {
    module: {name if name in FILES else name.rpartition(".")[0] for name in names} & (FILES.keys() - {"rnbench"})
    for module, names in IMPORTS.items()
}


def is_within(name, package):
    return f"{name}.".startswith(f"{package}.")


def modules_of(package):
    modules = [module for module in FILES if is_within(module, f"rnbench.{package}")]
    assert modules
    return modules


def test_every_package_has_a_rule():
    assert {module.split(".")[1] for module in FILES if "." in module} == {*MAY_IMPORT, "__main__"}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_a_package_imports_only_those_below_it(package):
    forbidden = []
    for module in modules_of(package):
        allowed = [f"rnbench.{name}" for name in (package, *MAY_IMPORT[package])]
        allowed += [imported for importer, imported in EXCEPTIONS.items() if is_within(module, importer)]
        for dependency in DEPENDENCIES[module]:
            if not any(is_within(dependency, name) for name in allowed):
                forbidden.append((module, dependency))
    assert not forbidden


@pytest.mark.parametrize(
    ("product", "others"), [("benchmark", {"surrogate", "decisions"}), ("decisions", {"benchmark"})]
)
def test_the_products_are_independent_even_through_their_pages(product, others):
    reached = set()
    pending = modules_of(product)
    while pending:
        module = pending.pop()
        reached.add(module)
        pending += DEPENDENCIES[module] - reached
    assert not {module for module in reached if module.split(".")[1] in others}


@pytest.mark.parametrize("library", LIBRARY_HOMES)
def test_a_heavy_library_is_imported_only_in_its_place(library):
    importers = {module for module, names in IMPORTS.items() if any(is_within(name, library) for name in names)}
    allowed = {module for home in LIBRARY_HOMES[library] for module in modules_of(home)}
    assert importers and importers <= allowed


@pytest.mark.parametrize("package", WITHOUT_FILE_ACCESS)
def test_numerical_packages_touch_no_files(package):
    names = {name for module in modules_of(package) for name in IMPORTS[module]}
    assert not {name for name in names if any(is_within(name, forbidden) for forbidden in FILE_ACCESS)}


def test_no_module_imports_itself_in_a_circle():
    """Importing a module from another package also runs that package's `__init__.py`."""
    graph = {}
    for module, dependencies in DEPENDENCIES.items():
        packages = {package for package in FILES for name in dependencies if is_within(name, package)}
        graph[module] = dependencies | {package for package in packages if not is_within(module, package)}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(FILES)


def test_only_the_adapters_ask_what_kind_a_model_is():
    asking = re.compile(r"\.adapter\b|\.gpu\b|adapters\.(networks|estimators|regressors|batched_training)")
    askers = {module for module, file in FILES.items() if asking.search(file.read_text())}
    assert askers <= {"rnbench.models.contract", *modules_of("models.adapters")}


def test_every_public_name_resolves():
    assert all(getattr(rnbench, name) for name in rnbench.__all__) and "run" in rnbench.__all__
