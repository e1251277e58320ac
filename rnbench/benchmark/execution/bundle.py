"""Writes the bundle: a folder with all that a cluster's head node needs to run a study.

A study is a set of suites (descriptions of benchmarks) with one results folder. Its plan holds those suites, with the
overrides (changes) from the command line applied, and lists the fits (single trainings). `launcher` uploads the bundle:

    code/rnbench/  This copy of the package.
    study/         The suites with all overrides applied, their datasets and their prior data.
    plugins/       The user's plugin files.
    start.sh       Starts run.sh in the background.
    run.sh         Runs `rnbench run`. It writes to `outbox/`, the only folder that is downloaded again.
"""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path

from rnbench.benchmark.planning.plan import Plan
from rnbench.benchmark.planning.priors import uses_prior
from rnbench.data import Dataset
from rnbench.data.files import save_dataset
from rnbench.registry import RANKING_PROTOCOL
from rnbench.registry.plugins import loaded_sources, module_name
from rnbench.utils import atomic

# Detaches the run and returns. While the run holds the lock, starting it again does nothing.
# The lock is on file descriptor 9, which run.sh inherits. The link makes the run store its fits in the outbox.
_START_SCRIPT = """\
cd "$(dirname "$0")" || exit
exec 9>lock
flock -n 9 || exit 0
rm -f outbox/exit
mkdir -p outbox/fits results
ln -sfn ../outbox/fits results/fits
: >outbox/log
setsid --fork nohup sh run.sh >>outbox/log 2>&1 </dev/null
sleep 1  # until it is out of this terminal's reach
"""
# `outbox/beat` is a heartbeat: it changes for as long as the run lives. `outbox/exit` gets the exit status.
# `9>&-` closes the lock in the child processes, so that one that outlives the run cannot block the next start.
_RUN_SCRIPT = """\
while kill -0 $$ 2>/dev/null; do date >outbox/beat; sleep 5; done 9>&- &
PYTHONPATH="$PWD/code" python -m rnbench {arguments} >/dev/null 9>&-
status=$?
cp results/provenance.json outbox/ 2>/dev/null
echo $status >outbox/exit
"""


def write_bundle(folder: Path, plan: Plan, plugins: Sequence[str | Path], options: Sequence[str]) -> None:
    """Write the bundle of a study.

    Args:
        folder: Where to write it.
        plan: The study's plan.
        plugins: The plugin files, which must have been loaded.
        options: Further command-line options for `rnbench run` on the head node.
    """
    plugin_files, plugin_paths = _plugin_files(plugins)
    plugin_options = [f"--plugin={path}" for path in plugin_paths]
    arguments = ["run", "study/study.yaml", "--out=results", *options, *plugin_options]
    texts = {"start.sh": _START_SCRIPT, "run.sh": _RUN_SCRIPT.format(arguments=shlex.join(arguments))}
    texts |= _suite_files(plan)
    files = _package_files() | plugin_files | {name: text.encode() for name, text in texts.items()}
    for name, content in files.items():
        atomic.write(folder / name, content)
    for fingerprint, dataset in plan.datasets.items():
        save_dataset(dataset, folder / "study" / f"{fingerprint}.parquet")
    prior_files: dict[str, Dataset] = {}  # Several suites may have the same source, which is saved once.
    for suite in plan.suites:
        prior_files |= _prior_files(plan, suite.name)
    for name, source in prior_files.items():
        save_dataset(source, folder / "study" / name)


def _prior_files(plan: Plan, suite: str) -> dict[str, Dataset]:
    """Return a suite's sources of prior data by file name, as they were given. The head node matches them again."""
    originals = [prior.original for prior in plan.priors.get(suite, []) if prior.original]
    return {f"{original.fingerprint}.parquet": original for original in originals}


def _package_files() -> dict[str, bytes]:
    package = Path(__file__).parents[2]  # The folder rnbench/.
    files = [file for file in package.rglob("*") if file.is_file() and "__pycache__" not in file.parts]
    return {f"code/rnbench/{file.relative_to(package)}": file.read_bytes() for file in files}


def _suite_files(plan: Plan) -> dict[str, str]:
    """Return suite files, by their path, from which the head node plans exactly the same fits."""
    # A cell is one model on one split. Its fingerprint is the hash that names the file of its dataset.
    fingerprint_by_suite = {cell.label.suite: cell.fingerprint for cell in plan.cells}
    suites = {}
    for index, suite in enumerate(plan.suites):
        # Overrides may have removed the models or the protocol of a learning curve, which a suite file may not do.
        # A learning curve needs `RANKING_PROTOCOL`, the cross-validation that holds out whole builds (prototypes).
        possible_curves = [entry.model for entry in suite.models] if RANKING_PROTOCOL in suite.protocols else []
        suites[f"{index}.yaml"] = suite.model_dump(mode="json") | {
            "data": f"{fingerprint_by_suite[suite.name]}.parquet",
            "prior": list(_prior_files(plan, suite.name)),
            # The head node adds the entries with prior data again.
            "models": [entry.model_dump(mode="json") for entry in suite.models if not uses_prior(suite, entry.variant)],
            "add_plugins": False,  # The plugins' models are already listed in the suite.
            "learning_curve": [name for name in suite.learning_curve if name in possible_curves],
        }
    files = suites | {"study.yaml": {"include": list(suites)}}
    # JSON is valid YAML, and its quotes keep a name from being read as a number or a boolean.
    return {f"study/{name}": json.dumps(fields, ensure_ascii=False) for name, fields in files.items()}


def _plugin_files(plugins: Sequence[str | Path]) -> tuple[dict[str, bytes], list[str]]:
    """Return the source code of the plugins and their helper modules by path, and the paths of the plugins alone."""
    files = {}
    plugin_paths = []
    for index, plugin in enumerate(plugins):
        # A plugin's helper modules are placed beside it, wherever they were imported from.
        for name, source in loaded_sources(plugin).items():
            stem = Path(plugin).stem if name == module_name(plugin) else name.replace(".", "/")
            ending = "/__init__.py" if source.is_package else ".py"
            files[f"plugins/{index}/{stem}{ending}"] = source.code
        plugin_paths.append(f"plugins/{index}/{Path(plugin).name}")
    return files, plugin_paths
