"""Defines, checks and loads suites. A suite is a YAML file that says which models to compare, on what data, and how.

The pydantic classes are the file's schema, so their field names are what users type and what results folders store.
Two more keys are resolved while a file is loaded: `extends` inherits another suite's keys, and `include` makes the file
a collection of other suites. A protocol is a rule for splitting the data (`protocols.py`).

The registry is the list of known models, protocols and metrics, including those that users' plugins add. A build is one
prototype vehicle, and a row is one measurement of it. Augmentation adds synthetic rows. The default protocol,
`RANKING_PROTOCOL`, tests on builds that were not trained on. A target is a channel to predict, usually a microphone.

Training settings are the fields of `Settings`, such as `epochs` and `lr`. Design parameters are the inputs that are
known before a build is measured, such as the stiffness of its parts.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field, NonNegativeInt, PositiveInt

from rnbench import registry
from rnbench.fits.search_spaces import Budget, parse_search
from rnbench.registry.catalogue import suite_files
from rnbench.training.settings import Choice, Settings
from rnbench.utils import yamlfile
from rnbench.utils.errors import InputError, unknown_name_message
from rnbench.utils.yamlfile import StrictModel, with_known_keys

# The name of a built-in suite, the path of a YAML file, or the keys of such a file.
SuiteSource = str | Path | Mapping[str, Any]
_Margin = Annotated[float, Field(ge=0, allow_inf_nan=False)]
# A `data` with one of these suffixes is a file, whose path is relative to the suite's.
_DATA_FILE_SUFFIXES = (".parquet", ".npz", ".yaml", ".yml")


def _respell_training_settings(values: Any) -> Any:
    """Accept the names of training settings in any case. Other keys are a model's options, and stay as typed."""
    return with_known_keys(values, Settings.model_fields) if isinstance(values, dict) else values


_ANY_CASE = pydantic.BeforeValidator(_respell_training_settings)


class Entry(StrictModel):
    """One item of a suite's `models`, which becomes one row of the leaderboard.

    Attributes:
        model: The model's registered name.
        variant: A name for these settings, which tells two entries of one model apart.
        settings: Fixed settings. Those that are not training settings are passed to the model's factory.
        grid: The values to try for each setting, in a grid search.
        search: A hyperparameter search, as `search_spaces.py` describes.
    """

    model: str
    variant: str = ""
    settings: Annotated[dict[str, Any], _ANY_CASE] = Field(default_factory=dict)
    grid: Annotated[dict[str, Annotated[list[Any], Field(min_length=1)]], _ANY_CASE] = Field(default_factory=dict)
    search: Annotated[dict[str, Any], _ANY_CASE] = Field(default_factory=dict)

    @pydantic.field_validator("search")
    @classmethod
    def _respell_budget_keys(cls, search: dict[str, Any]) -> dict[str, Any]:
        """Accept in any case the keys that control the search itself, such as `trials` and `searcher`."""
        return with_known_keys(search, Budget.model_fields)


class RowCounts(StrictModel):
    """The numbers of rows after augmentation.

    The protocol `paper` is that of the two papers that rnbench reproduces, and the defaults are from one of them
    (docs/methods.md). It augments up to the sum of all three, and then splits the rows in this ratio. The other
    protocols augment only the training rows, up to `train`.
    """

    train: PositiveInt = 210
    test: PositiveInt = 90
    validation: NonNegativeInt = 0


class Suite(StrictModel):
    """The content of a suite's file.

    Results folders store their suites, and must load without the plugins. So anything that needs the registry is
    checked in `checked_suite` instead of here.

    Attributes:
        name: The suite's name, by default that of its file.
        description: A summary for the list of suites.
        note: A remark that is shown with the results.
        data: The dataset's file or registered name. To give options, write `{name: ..., option: value}`.
        prior: Data of other vehicles, each given as `data` is. Every model is then trained with and without it.
        seed: The random seed of the splits and of training.
        protocols: The number of splits for each protocol.
        optional: The protocols to leave out if the data lacks what they need.
        inputs: What a model knows of a test build: its "measured" inputs, or its "design" parameters only.
        inner_splits: The folds of the inner cross-validation that chooses hyperparameters.
        trials: The number of trials of each search that does not give one.
        margin: The largest difference between two models' errors at which they count as equivalent: one for all errors
            in the target's unit, or one by metric.
        bands: The lower and upper frequency in Hz of each named band, such as boom, whose level is also scored. They
            replace the dataset's.
        rows: The numbers of rows after augmentation.
        settings: The training settings of all networks.
        add_plugins: Whether the models that plugins register are added to `models`.
        learning_curve: The models that are also trained on fewer builds.
        models: The models to compare.
    """

    name: str
    description: str = ""
    note: str = ""
    data: Choice | None = None
    prior: list[Choice] = Field(default_factory=list)
    seed: int = 0
    protocols: dict[str, PositiveInt] = Field(default={registry.RANKING_PROTOCOL: 10}, min_length=1)
    optional: list[str] = Field(default_factory=list)
    inputs: Literal["measured", "design"] = "measured"
    inner_splits: Annotated[int, Field(ge=2)] = 3
    trials: PositiveInt = 12
    margin: _Margin | dict[str, _Margin] | None = None
    bands: dict[str, list[float]] = Field(default_factory=dict)
    rows: RowCounts = RowCounts()
    settings: Annotated[dict[str, Any], _ANY_CASE] = Field(default_factory=dict)
    add_plugins: bool = False
    learning_curve: list[str] = Field(default_factory=list)
    models: list[Entry] = Field(default_factory=list)

    def trials_of(self, entry: Entry) -> int:
        """Return the number of trials of an entry's search."""
        _, budget = parse_search(entry.search, self.trials, entry.model)
        return budget.trials

    @pydantic.field_validator("models", mode="before")
    @classmethod
    def _expand_bare_names(cls, entries: Any) -> Any:
        if not isinstance(entries, list):
            return entries
        return [{"model": entry} if isinstance(entry, str) else entry for entry in entries]

    @pydantic.field_validator("margin", mode="wrap")
    @classmethod
    def _explain_invalid_margin(cls, value: Any, handler: Any) -> Any:
        try:
            return handler(value)
        except pydantic.ValidationError as error:
            raise ValueError("Give a number from 0 up, as in 0.25, or one by metric, as in {mre: 0.5}.") from error

    @pydantic.model_validator(mode="after")
    def _refuse_duplicate_entries(self) -> Self:
        labels = [(entry.model, entry.variant) for entry in self.models]
        for model, variant in labels:
            if labels.count((model, variant)) > 1:
                raise ValueError(f"{model!r} is listed twice. Give each its own `variant`.")
        return self


class _Collection(StrictModel):
    """The content of a file that only includes other suites."""

    name: str
    description: str = ""
    include: Annotated[list[str], Field(min_length=1)]


def checked_suite(fields: Any, source: object) -> Suite:
    """Validate a suite that is about to run, including the checks that need the registry.

    Args:
        fields: The suite's keys and values.
        source: The file or text with which error messages begin.

    Returns:
        The suite, with its protocols and metrics spelled as they are registered.
    """
    suite = yamlfile.validate(Suite, fields, source)
    if not suite.models:
        raise InputError(f"{source} has no `models`. List some, as in `models: [mean, ridge]`.")
    for entry in suite.models:
        _check_tuned_settings(entry, suite.trials, source)

    margin = suite.margin
    if isinstance(margin, dict):
        margin = _with_registered_names(registry.Metric, margin)
    protocols = _with_registered_names(registry.Protocol, suite.protocols)
    # `leaks` marks a protocol whose test rows come from training builds, so it never tests a build that is unmeasured.
    if suite.inputs == "design" and any(registry.get(registry.Protocol, name).leaks for name in protocols):
        raise InputError(
            f"{source}: A protocol with data leakage tests no unseen build, so it cannot test predictions from design "
            "parameters only. Leave out either that protocol or `inputs: design`."
        )
    optional = list(_with_registered_names(registry.Protocol, dict.fromkeys(suite.optional)))
    return suite.model_copy(update={"protocols": protocols, "optional": optional, "margin": margin})


def _check_tuned_settings(entry: Entry, default_trials: int, source: object) -> None:
    """Check that an entry has at most one of a grid and a valid search, and that it tunes no fixed setting."""
    if entry.grid and entry.search:
        raise InputError(f"{source}: {entry.model} has both a `grid` and a `search`. A search takes lists too.")
    tuned_names = list(entry.grid)
    if entry.search:
        space, _ = parse_search(entry.search, default_trials, f"{source}: {entry.model}: search")
        tuned_names = list(space)
    section = "grid" if entry.grid else "search"
    for name in tuned_names:
        if name in entry.settings:
            raise InputError(f"{source}: {entry.model} has {name} in both `settings` and `{section}`. Keep one.")


def _with_registered_names(kind: type[registry.Component], values: dict[str, Any]) -> dict[str, Any]:
    """Spell each key as the component of this `kind` is registered. The registry refuses an unknown one."""
    names = [component.name for component in registry.registered(kind)]
    return {registry.get(kind, name).name: value for name, value in with_known_keys(values, names).items()}


def load_suites(source: SuiteSource) -> tuple[str, list[Suite]]:
    """Load and check a suite, or all the suites of a collection.

    Args:
        source: The name of a built-in suite, the path of a YAML file, or a dict with the keys of such a file.

    Returns:
        The name of the source, and its suites.
    """
    if isinstance(source, Mapping):
        # No such file exists. The path supplies the default name, and the folder for relative paths.
        path = Path(str(source.get("name", "suite")) + ".yaml")
        suites = _resolve_suites(_normalised_fields(dict(source), path), path, ancestors=(), source="The suite")
    else:
        path = _locate(str(source), Path())
        suites = _load_file(path, ancestors=())
    names = [suite.name for suite in suites]
    if len(set(names)) < len(names):
        raise InputError(f"{path} includes two suites of the same name ({', '.join(names)}). Rename one.")
    return path.stem, suites


def _locate(name_or_path: str, folder: Path) -> Path:
    """Return the file of a built-in suite, or of a path that is relative to `folder`."""
    built_in = suite_files()
    if name_or_path in built_in:
        return built_in[name_or_path]
    if Path(name_or_path).suffix.lower() in (".yaml", ".yml"):
        return folder / name_or_path
    raise InputError(unknown_name_message("suite", name_or_path, built_in) + " Or give the path of a .yaml file.")


def _load_file(path: Path, ancestors: tuple[Path, ...]) -> list[Suite]:
    return _resolve_suites(_read_fields(path, ancestors), path, (*ancestors, path.resolve()), source=path)


def _resolve_suites(fields: dict[str, Any], path: Path, ancestors: tuple[Path, ...], source: object) -> list[Suite]:
    """Follow `extends` and `include`, and return the checked suites.

    Args:
        fields: The keys that the file itself holds.
        path: The file.
        ancestors: The files that are being loaded at present, by which a circular reference is detected.
        source: The file or text with which error messages begin.
    """
    all_fields = _with_inherited_fields(fields, path, ancestors)
    if "include" in all_fields:
        suites = []
        for name in yamlfile.validate(_Collection, all_fields, source).include:
            suites += _load_file(_locate(name, path.parent), ancestors)
        return suites
    suite = checked_suite(all_fields, source)
    if "learning_curve" in fields:  # An inherited one is not checked, because it may name models that were left out.
        _check_learning_curve(suite, source)
    return [suite]


def _check_learning_curve(suite: Suite, source: object) -> None:
    listed_models = [entry.model for entry in suite.models]
    for name in suite.learning_curve:
        is_added_plugin = suite.add_plugins and not registry.get(registry.Model, name).built_in
        if not is_added_plugin and name not in listed_models:
            raise InputError(
                f"{source}: learning_curve: {unknown_name_message('model of this suite', name, listed_models)}"
            )
        if registry.RANKING_PROTOCOL not in suite.protocols:
            raise InputError(f"{source}: A learning_curve needs the protocol {registry.RANKING_PROTOCOL}. Add it.")


def _read_fields(path: Path, ancestors: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in ancestors:
        raise InputError(f"{path} extends or includes itself. Remove the circular reference.")
    fields = yamlfile.read(path)
    if not isinstance(fields, dict):
        raise InputError(f"{path} is not a suite. It must hold keys such as `models:` and `protocols:`.")
    return _normalised_fields(fields, path)


def _normalised_fields(fields: dict[str, Any], path: Path) -> dict[str, Any]:
    """Spell a file's keys in the standard way and resolve its paths, so that they can be merged with another's."""
    fields = with_known_keys(fields, [*Suite.model_fields, "extends", "include"])
    if "data" in fields:
        fields["data"] = _with_resolved_path(fields["data"], path.parent)
    if "prior" in fields:
        prior = fields["prior"] or []
        sources = prior if isinstance(prior, list | tuple) else [prior]
        fields["prior"] = [_with_resolved_path(source, path.parent) for source in sources]
    if "settings" in fields:
        fields["settings"] = _respell_training_settings(fields["settings"])
    return fields


def _with_resolved_path(source: Any, folder: Path) -> Any:
    """Return the path of a data file, which is given relative to `folder`. Any other source is left as it is."""
    if isinstance(source, str | Path) and Path(source).suffix.lower() in _DATA_FILE_SUFFIXES:
        return str(folder / Path(source).expanduser())
    return source


def _with_inherited_fields(fields: dict[str, Any], path: Path, ancestors: tuple[Path, ...]) -> dict[str, Any]:
    """Add the keys of the suite that a file `extends`, except its name and description.

    A key in the file replaces the inherited one. Only `settings` are merged, setting by setting.
    """
    fields = dict(fields)
    inherited: dict[str, Any] = {}
    if "extends" in fields:
        base_path = _locate(str(fields.pop("extends")), path.parent)
        base_fields = _read_fields(base_path, ancestors)
        inherited = _with_inherited_fields(base_fields, base_path, (*ancestors, base_path.resolve()))
        if "protocols" in fields:  # A protocol that the user names must not be left out silently.
            inherited.pop("optional", None)
        if isinstance(fields.get("settings"), dict) and isinstance(inherited.get("settings"), dict):
            fields["settings"] = inherited["settings"] | fields["settings"]
    return inherited | {"name": path.stem, "description": ""} | fields
