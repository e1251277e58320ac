"""Loads users' components, and tells when their code has changed."""

import ast
import hashlib
import importlib.metadata
import importlib.util
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path

from rnbench import registry
from rnbench.errors import InputError, describe
from rnbench.registry import Component

ENTRY_POINT_GROUP = "rnbench.plugins"


def load_plugins(files: Iterable[str | Path] = ()) -> list[Component]:
    """Import installed plugins and the given files. Returns what the files registered."""
    for entry in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry.load()
        except Exception as error:
            raise InputError(f"The installed plugin {entry.value} failed to load: {describe(error)}") from error
    before = registry.registered()
    for file in files:
        _load_file(Path(file).resolve())
    return [component for component in registry.registered() if component not in before]


def _load_file(path: Path) -> None:
    name = f"rnbench_plugin_{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:6]}".replace(".", "_")
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or not path.is_file():
        raise InputError(f"The plugin {path} is not a Python file. Give the path of a .py file.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        # Cached bytecode would hide an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f" at line {lines[-1]}" if lines else ""
        raise InputError(f"The plugin {path} failed{place}: {describe(error)}") from error


def source_files(component: Component) -> list[Path]:
    """A plugin's own code: its whole package, or its file and the neighbours that it imports."""
    top = sys.modules.get(str(component.factory.__module__).partition(".")[0])
    if hasattr(top, "__path__"):
        return sorted(file for folder in top.__path__ for file in Path(folder).rglob("*.py"))  # type: ignore[union-attr]
    own = Path(getattr(top, "__file__", None) or "")
    files = [own] if own.is_file() else []
    for file in files:
        for name in sorted(_imported_names(file)):
            neighbours = [*own.parent.glob(f"{name}.py"), *sorted(own.parent.glob(f"{name}/**/*.py"))]
            files.extend(neighbour for neighbour in neighbours if neighbour not in files)
    return files


def _imported_names(file: Path) -> set[str]:
    names = set()
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.add(node.module)
    return {name.partition(".")[0] for name in names} - {"rnbench"}


def code_version(component: Component) -> str:
    """What stands for a component's code in a fit's key."""
    if component.built_in:
        return str(component.version)
    sources = [file.read_bytes() for file in source_files(component)]
    if not sources:
        import cloudpickle

        # A notebook has no file; the serialised function covers all that it refers to.
        sources = [cloudpickle.dumps(component.factory)]
    return hashlib.sha256(b"\0".join(sources)).hexdigest()[:20]
