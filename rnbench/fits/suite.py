"""Suites: YAML files that say what to run."""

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
from rnbench.utils.errors import InputError, unknown
from rnbench.utils.yamlfile import Strict, respelled

SuiteSource = str | Path | Mapping[str, Any]
Margin = Annotated[float, Field(ge=0, allow_inf_nan=False)]
DATA_SUFFIXES = (".parquet", ".npz", ".yaml", ".yml")


# Settings of training may be typed in any case. Other keys are a factory's own, and stay as they were typed.
_ANY_CASE = pydantic.BeforeValidator(lambda v: respelled(v, Settings.model_fields) if isinstance(v, dict) else v)


class Entry(Strict):
    """One line of the leaderboard. Settings that are not about training go to the model's factory."""

    model: str
    variant: str = ""
    settings: Annotated[dict[str, Any], _ANY_CASE] = Field(default_factory=dict)
    grid: Annotated[dict[str, Annotated[list[Any], Field(min_length=1)]], _ANY_CASE] = Field(default_factory=dict)
    search: Annotated[dict[str, Any], _ANY_CASE] = Field(default_factory=dict)

    @pydantic.field_validator("search")
    @classmethod
    def _budget_in_any_case(cls, search: dict[str, Any]) -> dict[str, Any]:
        return respelled(search, Budget.model_fields)


class RowCounts(Strict):
    """`grouped` augments up to `train`. `paper` augments up to the sum, then splits in this ratio."""

    train: PositiveInt = 210
    test: PositiveInt = 90
    validation: NonNegativeInt = 0


class Suite(Strict):
    """Results store their suites, so checks against the registry belong in `checked_suite`."""

    name: str
    description: str = ""
    note: str = ""
    data: Choice | None = None
    seed: int = 0
    protocols: dict[str, PositiveInt] = Field(default={registry.JUDGING: 10}, min_length=1)
    optional: list[str] = Field(default_factory=list)  # protocols to leave out if the data lacks what they need
    inputs: Literal["measured", "design"] = "measured"  # what is known of a test build
    inner_splits: Annotated[int, Field(ge=2)] = 3
    trials: PositiveInt = 12  # of each search that does not give its own
    # The largest difference that does not matter: for errors in the target's unit, or by metric.
    margin: Margin | dict[str, Margin] | None = None
    bands: dict[str, list[float]] = Field(default_factory=dict)  # in Hz, in place of the data's
    rows: RowCounts = RowCounts()
    settings: Annotated[dict[str, Any], _ANY_CASE] = Field(default_factory=dict)
    add_plugins: bool = False
    learning_curve: list[str] = Field(default_factory=list)  # models to train on fewer builds too
    models: list[Entry] = Field(default_factory=list)

    def trials_of(self, entry: Entry) -> int:
        return parse_search(entry.search, self.trials, entry.model)[1].trials

    @pydantic.field_validator("models", mode="before")
    @classmethod
    def _bare_names(cls, entries: Any) -> Any:
        if not isinstance(entries, list):
            return entries
        return [{"model": entry} if isinstance(entry, str) else entry for entry in entries]

    @pydantic.field_validator("margin", mode="wrap")
    @classmethod
    def _sound_margin(cls, value: Any, handler: Any) -> Any:
        try:
            return handler(value)
        except pydantic.ValidationError as error:
            raise ValueError("Give a number from 0 up, as in 0.25, or one by metric, as in {mre: 0.5}.") from error

    @pydantic.model_validator(mode="after")
    def _distinct_entries(self) -> Self:
        labels = [(entry.model, entry.variant) for entry in self.models]
        for model, variant in labels:
            if labels.count((model, variant)) > 1:
                raise ValueError(f"{model!r} is listed twice. Give each its own `variant`.")
        return self


class _Collection(Strict):
    name: str
    description: str = ""
    include: Annotated[list[str], Field(min_length=1)]


def checked_suite(fields: Any, source: object) -> Suite:
    """A suite that is about to run. Messages begin with its `source`."""
    suite = yamlfile.validate(Suite, fields, source)
    if not suite.models:
        raise InputError(f"{source} has no `models`. List some, as in `models: [mean, ridge]`.")
    for entry in suite.models:
        if entry.grid and entry.search:
            raise InputError(f"{source}: {entry.model} has both a `grid` and a `search`. A search takes lists too.")
        space = parse_search(entry.search, suite.trials, f"{source}: {entry.model}: search")[0] if entry.search else {}
        for key in entry.settings.keys() & {*entry.grid, *space}:
            other = "grid" if entry.grid else "search"
            raise InputError(f"{source}: {entry.model} has {key} in both `settings` and `{other}`. Keep one.")
    margin = _by_name(registry.Metric, suite.margin) if isinstance(suite.margin, dict) else suite.margin
    if suite.inputs == "design" and any(
        registry.get(registry.Protocol, name).leaks for name in _by_name(registry.Protocol, suite.protocols)
    ):
        raise InputError(f"{source}: A protocol that leaks has no unbuilt variants. Leave it out, or `inputs: design`.")
    optional = list(_by_name(registry.Protocol, dict.fromkeys(suite.optional)))
    protocols = _by_name(registry.Protocol, suite.protocols)
    return suite.model_copy(update={"protocols": protocols, "optional": optional, "margin": margin})


def _by_name(kind: type[registry.Component], values: dict[str, Any]) -> dict[str, Any]:
    names = [component.name for component in registry.registered(kind)]
    return {registry.get(kind, name).name: value for name, value in respelled(values, names).items()}


def load_suites(source: SuiteSource) -> tuple[str, list[Suite]]:
    """The name of a built-in suite, a YAML file or a dict of a file's keys, and the suites that it stands for."""
    if isinstance(source, Mapping):
        path, own = Path(str(source.get("name", "suite")) + ".yaml"), dict(source)
    else:
        path, own = _locate(str(source), Path()), None
    suites = _suites(path, (), own)
    names = [suite.name for suite in suites]
    if len(set(names)) < len(names):
        raise InputError(f"{path} includes two suites of the same name ({', '.join(names)}). Rename one.")
    return path.stem, suites


def _locate(source: str, folder: Path) -> Path:
    built_in = suite_files()
    if source in built_in:
        return built_in[source]
    if Path(source).suffix.lower() in (".yaml", ".yml"):
        return folder / source
    raise InputError(unknown("suite", source, built_in) + " Or give the path of a .yaml file.")


def _suites(path: Path, parents: tuple[Path, ...], own: Any = None) -> list[Suite]:
    """With `own` keys, the file is not read, and only names them."""
    source, parents = (path, (*parents, path.resolve())) if own is None else ("The suite", parents)
    own = _read(path, parents[:-1]) if own is None else _spelled(own, path)
    fields = _inherited(own, path, parents)
    if "include" in fields:
        included = yamlfile.validate(_Collection, fields, source).include
        return [suite for name in included for suite in _suites(_locate(name, path.parent), parents)]
    suite = checked_suite(fields, source)
    if "learning_curve" in own:  # an inherited one may name models that were left out
        _check_learning_curve(suite, source)
    return [suite]


def _check_learning_curve(suite: Suite, source: object) -> None:
    for name in suite.learning_curve:
        may_join = suite.add_plugins and not registry.get(registry.Model, name).built_in
        if not may_join and name not in (listed := [entry.model for entry in suite.models]):
            raise InputError(f"{source}: learning_curve: {unknown('model of this suite', name, listed)}")
        if registry.JUDGING not in suite.protocols:
            raise InputError(f"{source}: A learning_curve needs the protocol {registry.JUDGING}. Add it.")


def _read(path: Path, parents: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in parents:
        raise InputError(f"{path} extends or includes itself. Break the circle.")
    if not isinstance(own := yamlfile.read(path), dict):
        raise InputError(f"{path} is not a suite. It must hold keys such as `models:` and `protocols:`.")
    return _spelled(own, path)


def _spelled(own: dict[str, Any], path: Path) -> dict[str, Any]:
    own = respelled(own, [*Suite.model_fields, "extends", "include"])
    if isinstance(own.get("data"), str | Path) and Path(own["data"]).suffix.lower() in DATA_SUFFIXES:
        own["data"] = str(path.parent / Path(own["data"]).expanduser())
    if isinstance(own.get("settings"), dict):
        own["settings"] = respelled(own["settings"], Settings.model_fields)
    return own


def _inherited(own: dict[str, Any], path: Path, parents: tuple[Path, ...]) -> dict[str, Any]:
    """A file's keys, over those of the suite that it `extends`."""
    own, base = dict(own), dict[str, Any]()
    if "extends" in own:
        parent = _locate(str(own.pop("extends")), path.parent)
        base = _inherited(_read(parent, parents), parent, (*parents, parent.resolve()))
        if "protocols" in own:  # whoever names one wants it
            base.pop("optional", None)
        if isinstance(own.get("settings"), dict) and isinstance(base.get("settings"), dict):
            own["settings"] = base["settings"] | own["settings"]
    return base | {"name": path.stem, "description": ""} | own
