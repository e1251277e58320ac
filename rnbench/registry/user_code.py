"""Reads users' Python files once, and imports modules from the bytes that were read.

Trained models are stored under a hash of the user's code, and a user may edit a file during training. Importing from
the recorded bytes ensures that the code which runs is the code which was hashed, also on machines without the files.

A user's module is one that its user may edit. A library is a module that is installed or compiled. Libraries are
imported as usual.
"""

import ast
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

# The attribute of an imported module under which its source is remembered.
_SOURCE_ATTRIBUTE = "__rnbench_source__"
_STANDARD_LIBRARY_FOLDER = sysconfig.get_path("stdlib")
_INSTALLATION_FOLDERS = {"site-packages", "dist-packages"}


@dataclass(frozen=True)
class Source:
    """The path of a Python `file`, and the `code` that it held when it was read."""

    file: Path
    code: bytes

    @property
    def is_package(self) -> bool:
        """Whether it is the `__init__.py` of a package."""
        return self.file.name == "__init__.py"


Sources = Mapping[str, Source]  # By the full name of the module.


def top_level(module_name: str) -> str:
    """Return the first part of a module's name, such as "scipy" for "scipy.signal"."""
    return module_name.partition(".")[0]


def with_imported_sources(known: Sources, module_names: Iterable[str] = ()) -> dict[str, Source]:
    """Collect the sources of all the user's modules that some code depends on, directly or indirectly.

    Args:
        known: Sources that have been read already. They are kept as they are.
        module_names: Further modules to start from. Libraries among them are ignored.

    Returns:
        The known sources and those that were collected. A package is always included as a whole.
    """
    sources = dict(known)
    queue = list(module_names)  # It grows during the second loop.
    for source in known.values():
        queue += imported_modules(source.code)
    visited = set()
    for module_name in queue:
        package = top_level(module_name)
        if package in visited:
            continue
        visited.add(package)
        for name, source in _user_package_sources(package).items():
            sources.setdefault(name, source)
            queue += imported_modules(sources[name].code)
    return sources


@lru_cache(maxsize=4096)
def imported_modules(code: bytes) -> list[str]:
    """Return the modules that some code imports by their absolute names, also inside functions.

    The list is empty for code with a syntax error, which is reported when the code is imported.
    """
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError):
        return []
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:  # `level` counts leading dots.
            names.append(node.module)
    return names


def package_sources(package: str) -> dict[str, Source]:
    """Return the sources of a top-level module, or of all modules of a top-level package."""
    return {name: _read_source(name, file) for name, file in _module_files(package).items() if file.suffix == ".py"}


def _user_package_sources(package: str) -> dict[str, Source]:
    """Return the sources of a top-level module or package of the user's, or nothing if it is a library."""
    if package == "rnbench" or any(_is_installed(package, location) for location in _locations(package)):
        return {}
    is_compiled = any(file.suffix != ".py" for file in _module_files(package).values())
    return {} if is_compiled else package_sources(package)


def _read_source(name: str, file: Path) -> Source:
    """Read a module's file. A module that is already imported keeps the source that was first read for it."""
    module = sys.modules.get(name)
    if module is None or Path(getattr(module, "__file__", None) or "") != file:
        return Source(file, file.read_bytes())
    source = _remembered_source(module)
    if source is None:
        source = Source(file, file.read_bytes())
        _remember_source(module, source)
    return source


def unload(module_names: Iterable[str]) -> None:
    """Make the next import of these modules run them again.

    The running script, `__main__`, is left loaded.
    """
    for name in set(module_names) - {"__main__"}:
        sys.modules.pop(name, None)


@contextmanager
def importing_from(sources: Sources, record_others: bool = False) -> Iterator[dict[str, Source]]:
    """Within a `with` block, import modules from these sources instead of from their files.

    A module that was imported from a different source is unloaded first.

    Args:
        sources: The modules' sources.
        record_others: Whether to read and record the source of any other module of the user's that is imported.

    Yields:
        A copy of `sources`, to which the recorded ones are added.
    """
    imported_names = [name for name in sources if name in sys.modules]
    unload(name for name in imported_names if _remembered_source(sys.modules[name]) != sources[name])
    importer = _Importer(dict(sources), record_others)
    sys.meta_path.insert(0, importer)
    try:
        yield importer.sources
    finally:
        sys.meta_path.remove(importer)


@dataclass(eq=False)
class _Importer(MetaPathFinder, Loader):
    """An import hook that runs recorded sources. Its fields are the arguments of `importing_from`."""

    sources: dict[str, Source]
    record_others: bool

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        """Return how to import a recorded module, or None to leave it to Python's usual importers."""
        # Python gives the folders of the parent package as `path`. A top-level module has no parent.
        is_top_level = path is None
        if self.record_others and is_top_level and name not in self.sources:
            for module_name, source in _user_package_sources(name).items():
                self.sources.setdefault(module_name, source)
        if name not in self.sources:
            return self._namespace_package_spec(name, path)
        source = self.sources[name]
        file = source.file
        if not file.exists():
            # Prefer the location of this machine's copy, so that the module finds the data files beside it.
            local_spec = PathFinder.find_spec(name, path)
            if local_spec and local_spec.origin:
                file = Path(local_spec.origin)
        folders = [str(file.parent)] if source.is_package else None
        return importlib.util.spec_from_file_location(name, file, loader=self, submodule_search_locations=folders)

    def _namespace_package_spec(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        """Handle a folder of recorded modules that has no `__init__.py`. It may not exist on a worker's machine."""
        if not any(module_name.startswith(f"{name}.") for module_name in self.sources):
            return None
        return PathFinder.find_spec(name, path) or ModuleSpec(name, None, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        """Run the recorded source of a module."""
        source = self.sources[module.__name__]
        _remember_source(module, source)
        exec(compile(source.code, str(module.__file__), "exec", dont_inherit=True), vars(module))


def _remember_source(module: ModuleType, source: Source) -> None:
    vars(module)[_SOURCE_ATTRIBUTE] = (module.__spec__, source)


def _remembered_source(module: ModuleType) -> Source | None:
    """Return the source that was remembered for a module, unless it was reloaded since, which gives it a new spec."""
    spec, source = getattr(module, "__dict__", {}).get(_SOURCE_ATTRIBUTE, (None, None))
    return source if spec is getattr(module, "__spec__", None) else None


def _locations(package: str) -> list[Path]:
    """Return the file of a top-level module, or the folders of a top-level package."""
    module = sys.modules.get(package)
    locations = _existing_paths(getattr(module, "__path__", None) or [getattr(module, "__file__", None)])
    if locations or package in sys.stdlib_module_names or package == "__main__":
        return locations
    # The module is not imported, or its file is gone and the next import must find another.
    spec = PathFinder.find_spec(package)
    return _existing_paths(spec.submodule_search_locations or [spec.origin]) if spec else []


def _existing_paths(paths: Iterable[str | None]) -> list[Path]:
    return [Path(path) for path in paths if path and Path(path).exists()]


def _is_installed(package: str, location: Path) -> bool:
    """Return whether a module lies among the installed libraries, or beside the metadata that pip writes for it."""
    if _INSTALLATION_FOLDERS.intersection(location.parts) or location.is_relative_to(_STANDARD_LIBRARY_FOLDER):
        return True
    return any(location.parent.glob(f"{package}-*.dist-info"))


def _module_files(package: str) -> dict[str, Path]:
    """Return the source files and compiled extensions of a top-level module or package, by module name."""
    files = {}
    # A package without `__init__.py` may span several folders. Python imports from the first that has the module, so
    # that folder is entered last here.
    for location in reversed(_locations(package)):
        if location.is_file():
            files[package] = location
            continue
        for path in sorted(location.rglob("*")):
            subpackages = path.relative_to(location).parent.parts
            stem = path.name.partition(".")[0]
            name_parts = (package, *subpackages, stem)
            is_module = path.name.endswith((".py", *EXTENSION_SUFFIXES))
            if is_module and all(part.isidentifier() for part in name_parts):
                files[".".join(name_parts).removesuffix(".__init__")] = path
    return files
