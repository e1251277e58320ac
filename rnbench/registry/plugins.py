"""Loads users' components, and tells which code each of them runs."""

import importlib
import importlib.metadata
import pickle
import sys
import traceback
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rnbench import registry
from rnbench.registry import Component, user_code
from rnbench.registry.catalogue import ENGINE_VERSION, suite_files
from rnbench.registry.descriptions import Describer
from rnbench.registry.user_code import Source, Sources
from rnbench.utils.digests import digest
from rnbench.utils.errors import InputError, describe

if TYPE_CHECKING:
    import pandas as pd

ENTRY_POINT_GROUP = "rnbench.plugins"
_FILE_PREFIX = "rnbench_plugin_"

# All that each plugin file ran when it was loaded, by the names of the modules that registered something.
_loaded: dict[str, Sources] = {}
_plugin_folders: list[str] = []


def load_plugins(files: Iterable[str | Path] = ()) -> list[Component]:
    """Import installed plugins and the given `files`. Returns what the files registered."""
    for entry in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry.load()
        except Exception as error:
            raise InputError(f"The installed plugin {entry.value} failed to load: {describe(error)}") from error
    files = [files] if isinstance(files, str | Path) else files
    added = [component for file in files for component in _load_file(Path(file).resolve())]
    return list({(component.kind, component.name): component for component in added}.values())


def listing(plugins: Iterable[str | Path] = ()) -> list[tuple[str, str, str]]:
    """The kind, name and summary of every suite and component, with those of the `plugins` files."""
    import yaml

    load_plugins(plugins)
    suites = [("suite", name, yaml.safe_load(path.read_bytes())["description"]) for name, path in suite_files().items()]
    return suites + [(item.kind, item.name, item.summary) for item in registry.registered(Component)]


def components(plugins: Iterable[str | Path] = ()) -> "pd.DataFrame":
    """What `rnbench list` shows, in the columns `kind`, `name` and `summary`."""
    import pandas as pd

    return pd.DataFrame(listing(plugins), columns=["kind", "name", "summary"])


def module_name(file: str | Path) -> str:
    """The name under which a plugin file is imported."""
    return f"{_FILE_PREFIX}{digest(str(Path(file).resolve()))[:8]}"


def loaded_sources(file: str | Path) -> Sources:
    """What a plugin file and its helpers held when it was last loaded."""
    return _loaded[module_name(file)]


def _load_file(path: Path) -> list[Component]:
    if path.suffix != ".py" or not path.is_file():
        raise InputError(f"The plugin {path} is not a Python file. Give the path of a .py file.")
    # Its folder is searched after the libraries, but before those of other plugins.
    _plugin_folders[:] = dict.fromkeys([*([] if _is_searched(path.parent) else [str(path.parent)]), *_plugin_folders])
    sys.path[:] = [entry for entry in sys.path if entry not in _plugin_folders] + _plugin_folders
    name, before = module_name(path), {id(each): each for each in registry.registered(Component)}
    try:
        own = {name: Source(path, path.read_bytes())}
        # A notebook would otherwise keep the helpers as they were at its first run.
        user_code.forget([*user_code.closure(own), *_loaded.get(name, ())])
        importlib.invalidate_caches()
        with user_code.importing(own, more=True) as sources:
            importlib.import_module(name)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f" at line {lines[-1]}" if lines else ""
        raise InputError(f"The plugin {path} failed{place}: {describe(error)}") from error
    added = [component for component in registry.registered(Component) if id(component) not in before]
    _loaded.update(dict.fromkeys([name, *(component.origin for component in added)], user_code.closure(sources)))
    return added


def _is_searched(folder: Path) -> bool:
    """Whether the user's own search path has a folder."""
    return str(folder) in sys.path and str(folder) not in _plugin_folders


@dataclass(frozen=True)
class Code:
    """What some components run. `version` stands for it in a fit's key, and `sources` travel to the workers."""

    version: str
    sources: Sources = field(repr=False)
    search_path: tuple[str, ...] = field(repr=False)
    libraries: frozenset[str]  # the other top-level modules that it uses


def code_of(*components: Component) -> Code:
    """Built-in code is known by its version. Users' code is known by its bytes, and by the constants that it reads."""
    versions: list[object] = [ENGINE_VERSION]
    sources: dict[str, Source] = {}
    used: set[str] = set()
    for component in components:
        if component.built_in:
            versions.append(component.version)
            continue
        describer = Describer(component.origin)
        description = describer.describe(component.factory)
        own = _loaded.get(component.origin) or user_code.closure({}, [component.origin, *describer.modules])
        # An installed plugin is hashed too, but each machine runs its own copy.
        hashed = own or user_code.package(component.origin.partition(".")[0])
        versions.append([description, sorted(digest(source.code) for source in hashed.values())])
        sources |= own
        used |= describer.modules | {name for source in hashed.values() for name in user_code.imported(source.code)}
    search_path = tuple(str(Path(entry).resolve()) for entry in sys.path)
    libraries = {name.partition(".")[0] for name in used} - sources.keys() - sys.stdlib_module_names - {""}
    return Code(digest(versions), sources, search_path, frozenset(libraries))


def running(codes: Iterable[Code]) -> AbstractContextManager[object]:
    """Within it, users' modules are imported from these bytes, whatever has become of their files."""
    return user_code.importing({name: source for code in codes for name, source in code.sources.items()})


def unpickled(codes: Sequence[Code], packed: bytes) -> Any:
    """For a worker, which may not share the driver's disk: what the driver pickled, with the code that it read."""
    sys.path.extend(dict.fromkeys(entry for code in codes for entry in code.search_path if entry not in sys.path))
    with running(codes):
        return pickle.loads(packed)
