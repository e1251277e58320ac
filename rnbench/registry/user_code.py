"""Users' Python code, read once, so that the bytes which are hashed are the bytes which run."""

import ast
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

_REMEMBERED = "__rnbench_source__"
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


@dataclass(frozen=True)
class Source:
    file: Path
    code: bytes

    @property
    def is_package(self) -> bool:
        return self.file.name == "__init__.py"


Sources = Mapping[str, Source]  # by the module's name


def closure(known: Sources, names: Iterable[str] = ()) -> dict[str, Source]:
    """The `known` sources, and those of the user's own modules that they import or that `names` has, at any depth."""
    sources, seen = dict(known), set()
    pending = [*names, *(name for source in known.values() for name in imported(source.code))]
    for top in (name.partition(".")[0] for name in pending):
        if top not in seen:
            seen.add(top)
            for name, source in own_package(top).items():
                pending += imported(sources.setdefault(name, source).code)
    return sources


def own_package(top: str) -> dict[str, Source]:
    """As `package`, but empty for a library: one that is installed or compiled, rather than edited by its user."""
    if top == "rnbench" or any(_is_installed(top, place) for place in _places(top)):
        return {}
    files = _files(top)
    return package(top) if all(file.suffix == ".py" for file in files.values()) else {}


def package(top: str) -> dict[str, Source]:
    """The sources of a top-level module, or of a whole package."""
    return {name: read(name, file) for name, file in _files(top).items() if file.suffix == ".py"}


def read(name: str, file: Path) -> Source:
    """A module that is imported keeps the source that it was first seen with, whatever is done to its file."""
    module = sys.modules.get(name)
    if module is None or Path(getattr(module, "__file__", None) or "") != file:
        return Source(file, file.read_bytes())
    return _remembered(module) or _remember(module, Source(file, file.read_bytes()))


def forget(names: Iterable[str]) -> None:
    """Make the next import of these modules run them again."""
    for name in set(names) - {"__main__"}:
        sys.modules.pop(name, None)


@contextmanager
def importing(sources: Sources, more: bool = False) -> Iterator[dict[str, Source]]:
    """Imports run these very sources. With `more`, the user's other modules are read once, and added to them."""
    forget(name for name, source in sources.items() if name in sys.modules and _remembered(sys.modules[name]) != source)
    importer = _Importer(dict(sources), more)
    sys.meta_path.insert(0, importer)
    try:
        yield importer.sources
    finally:
        sys.meta_path.remove(importer)


@dataclass(eq=False)
class _Importer(MetaPathFinder, Loader):
    sources: dict[str, Source]
    more: bool

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if self.more and path is None and name not in self.sources:
            self.sources.update(own_package(name) | self.sources)
        if name not in self.sources:
            # A folder without an __init__.py may not exist on a worker's machine.
            is_folder = any(other.startswith(f"{name}.") for other in self.sources)
            return (PathFinder.find_spec(name, path) or ModuleSpec(name, None, is_package=True)) if is_folder else None
        file = self.sources[name].file
        if not file.exists() and (own := PathFinder.find_spec(name, path)) and own.origin:
            file = Path(own.origin)  # beside its data files on this machine
        folders = [str(file.parent)] if self.sources[name].is_package else None
        return importlib.util.spec_from_file_location(name, file, loader=self, submodule_search_locations=folders)

    def exec_module(self, module: ModuleType) -> None:
        source = _remember(module, self.sources[module.__name__])
        exec(compile(source.code, str(module.__file__), "exec", dont_inherit=True), vars(module))


def _remember(module: ModuleType, source: Source) -> Source:
    vars(module)[_REMEMBERED] = (module.__spec__, source)
    return source


def _remembered(module: ModuleType) -> Source | None:
    """Reloading a module gives it a new spec."""
    spec, source = getattr(module, "__dict__", {}).get(_REMEMBERED, (None, None))
    return source if spec is getattr(module, "__spec__", None) else None


def _places(top: str) -> list[Path]:
    """A top-level module's file, or a package's folders."""
    module = sys.modules.get(top)
    if places := _existing(getattr(module, "__path__", None) or [getattr(module, "__file__", None)]):
        return places
    # It is not imported, or its file is gone and the next import must find another.
    spec = None if top in sys.stdlib_module_names or top == "__main__" else PathFinder.find_spec(top)
    return _existing(spec.submodule_search_locations or [spec.origin]) if spec else []


def _existing(places: Iterable[str | None]) -> list[Path]:
    return [Path(place) for place in places if place and Path(place).exists()]


def _is_installed(top: str, place: Path) -> bool:
    in_python = {"site-packages", "dist-packages"} & set(place.parts) or place.is_relative_to(_STANDARD_LIBRARY)
    return bool(in_python) or any(place.parent.glob(f"{top}-*.dist-info"))


def _files(top: str) -> dict[str, Path]:
    """The files of a top-level module or package, by module name."""
    files = dict(zip([top], filter(Path.is_file, _places(top)), strict=False))
    for folder in filter(Path.is_dir, _places(top)):
        for path in sorted(folder.rglob("*")):
            parts = (top, *path.relative_to(folder).parent.parts, path.name.partition(".")[0])
            if path.name.endswith((".py", *EXTENSION_SUFFIXES)) and all(part.isidentifier() for part in parts):
                files[".".join(parts).removesuffix(".__init__")] = path
    return files


@lru_cache(maxsize=4096)
def imported(code: bytes) -> list[str]:
    """The modules that some code names, inside functions too. A syntax error is left for its import to report."""
    names = []
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return names
