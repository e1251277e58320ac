"""Loads plugins, and records which code each component runs.

A plugin is a user's Python file, or an installed package with an entry point, that registers components such as
models. The code of a component matters in two ways:

- It is part of a fit's key, the hash that decides whether a stored fit (one trained model) can be reused.
- The driver, which is the process that plans the fits, sends it to worker processes that may run on other machines.

A component's `origin` is the name of the module that registered it, and its `factory` is the registered class or
function. `Sources` maps the names of modules to the path and the bytes of their files.
"""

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
from rnbench.utils.errors import InputError, describe_error

if TYPE_CHECKING:
    import pandas as pd

ENTRY_POINT_GROUP = "rnbench.plugins"
_MODULE_PREFIX = "rnbench_plugin_"

# The sources that a plugin file ran when it was last loaded, with those of the user's modules that it imports. They
# are listed under the name of the plugin's module, and under that of every module that registered a component.
_loaded_sources: dict[str, Sources] = {}
# The folders that were added to `sys.path` for plugin files, the most recently loaded first.
_plugin_folders: list[str] = []


def load_plugins(files: Iterable[str | Path] = ()) -> list[Component]:
    """Import the installed plugins and the given plugin files, and return the components that the files registered."""
    for entry_point in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry_point.load()
        except Exception as error:
            raise InputError(
                f"The installed plugin {entry_point.value} failed to load: {describe_error(error)}"
            ) from error
    if isinstance(files, str | Path):
        files = [files]
    added = {}
    for file in files:
        for component in _load_file(Path(file).resolve()):
            added[component.kind, component.name] = component
    return list(added.values())


def component_rows(plugins: Iterable[str | Path] = ()) -> list[tuple[str, str, str]]:
    """Return the kind, name and summary of every suite and component, after loading the `plugins` files.

    A suite is a built-in YAML file that lists the data and the models to compare.
    """
    from rnbench.utils import yamlfile

    load_plugins(plugins)
    rows = [("suite", name, yamlfile.read(path)["description"]) for name, path in suite_files().items()]
    rows += [(component.kind, component.name, component.summary) for component in registry.registered(Component)]
    return rows


def components(plugins: Iterable[str | Path] = ()) -> "pd.DataFrame":
    """List everything that can be chosen by name, as `rnbench list` does.

    Args:
        plugins: Python files that register further components. Installed plugins are always included.

    Returns:
        A row for every suite, dataset, protocol, augmentation, model, loss and metric, in the columns `kind`, `name`
        and `summary`.

    Examples:
        >>> import rnbench
        >>> table = rnbench.components()
        >>> table.query("kind == 'protocol'")["name"].tolist()
        ['grouped', 'family', 'forward', 'paper']
    """
    import pandas as pd

    return pd.DataFrame(component_rows(plugins), columns=["kind", "name", "summary"])


def module_name(file: str | Path) -> str:
    """Return the name under which a plugin file is imported. It differs for files of one name in different folders."""
    path_digest = digest(str(Path(file).resolve()))
    return f"{_MODULE_PREFIX}{path_digest[:8]}"


def loaded_sources(file: str | Path) -> Sources:
    """Return the sources of a plugin file and of the user's modules that it imports, as they were last loaded."""
    return _loaded_sources[module_name(file)]


def _load_file(path: Path) -> list[Component]:
    """Run a plugin file, even if it has run before, and return the components that it registered."""
    if path.suffix != ".py" or not path.is_file():
        raise InputError(f"The plugin {path} is not a Python file. Give the path of a .py file.")
    _add_to_search_path(str(path.parent))
    name = module_name(path)
    # Keeping the earlier components alive prevents a new one from getting the `id` of one that it replaces.
    earlier_by_id = {id(component): component for component in registry.registered(Component)}
    try:
        sources = _import_again(name, path)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        location = f" at line {lines[-1]}" if lines else ""
        raise InputError(f"The plugin {path} failed{location}: {describe_error(error)}") from error
    added = [component for component in registry.registered(Component) if id(component) not in earlier_by_id]
    sources = user_code.with_imported_sources(sources)
    for module in (name, *(component.origin for component in added)):
        _loaded_sources[module] = sources
    return added


def _add_to_search_path(folder: str) -> None:
    """Let a plugin import its neighbours. Its folder is searched after the libraries, but before other plugins'."""
    # A folder that the user put on `sys.path` keeps its place.
    is_on_users_path = folder in sys.path and folder not in _plugin_folders
    if not is_on_users_path:
        _plugin_folders[:] = [folder, *(other for other in _plugin_folders if other != folder)]
    sys.path[:] = [entry for entry in sys.path if entry not in _plugin_folders] + _plugin_folders


def _import_again(name: str, path: Path) -> Sources:
    """Import a plugin file and the user's modules that it uses from their current files. Return their sources."""
    plugin = {name: Source(path, path.read_bytes())}
    # A notebook would otherwise keep the modules that the plugin imports as they were at its first run.
    user_code.unload([*user_code.with_imported_sources(plugin), *_loaded_sources.get(name, ())])
    importlib.invalidate_caches()
    # `sources` starts with the plugin, and gains each module of the user's that is imported while the plugin runs.
    with user_code.importing_from(plugin, record_others=True) as sources:
        importlib.import_module(name)
    return sources


@dataclass(frozen=True)
class Code:
    """The code that some components run.

    Attributes:
        version: A digest of the code, which is part of a fit's key.
        sources: The user's source files, which are sent to the workers.
        search_path: The driver's `sys.path`, as absolute paths.
        libraries: The top-level modules that the user's code needs, apart from `sources` and the standard library.
    """

    version: str
    sources: Sources = field(repr=False)
    search_path: tuple[str, ...] = field(repr=False)
    libraries: frozenset[str]


def code_of(*components: Component) -> Code:
    """Identify the code of some components.

    A built-in component is identified by its version number. A user's is identified by the bytes of its source files
    and by the constants that it reads.
    """
    # `ENGINE_VERSION` stands for the code that all fits share, such as the training loop.
    versions: list[object] = [ENGINE_VERSION]
    sources: dict[str, Source] = {}
    used_modules: set[str] = set()
    for component in components:
        if component.built_in:
            versions.append(component.version)
            continue
        describer = Describer(component.origin)
        description = describer.describe(component.factory)
        # Only plugin files have loaded sources. Those of a component from a script or a notebook are collected now.
        user_sources = _loaded_sources.get(component.origin)
        if not user_sources:
            module_names = [component.origin, *describer.modules]
            user_sources = user_code.with_imported_sources(known={}, module_names=module_names)
        # An installed plugin is hashed too. It is not sent to the workers, because every machine has its own copy.
        hashed_sources = user_sources or user_code.package_sources(user_code.top_level(component.origin))
        versions.append([description, sorted(digest(source.code) for source in hashed_sources.values())])
        sources |= user_sources
        used_modules |= describer.modules
        for source in hashed_sources.values():
            used_modules.update(user_code.imported_modules(source.code))
    search_path = tuple(str(Path(entry).resolve()) for entry in sys.path)
    # The empty name stands for code whose module is not known.
    libraries = set(map(user_code.top_level, used_modules)) - sources.keys() - sys.stdlib_module_names - {""}
    return Code(digest(versions), sources, search_path, frozenset(libraries))


def using_recorded_code(codes: Iterable[Code]) -> AbstractContextManager[object]:
    """Return a context in which users' modules are imported from the recorded sources, even if their files changed."""
    sources: dict[str, Source] = {}
    for code in codes:
        sources |= code.sources
    return user_code.importing_from(sources)


def unpickle_with_code(codes: Sequence[Code], packed: bytes) -> Any:
    """Unpickle, in a worker, an object that the driver pickled.

    The user's modules that the object refers to are imported from `codes`, because the worker may not share the
    driver's disk.
    """
    for code in codes:
        for entry in code.search_path:
            if entry not in sys.path:
                sys.path.append(entry)
    with using_recorded_code(codes):
        return pickle.loads(packed)
