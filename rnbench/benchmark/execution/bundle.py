"""All that a cluster's head node needs to run a study: the package, resolved suites, data, plugins and a script."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path

from rnbench.benchmark.planning.plan import Plan
from rnbench.data.files import save_dataset
from rnbench.registry import JUDGING
from rnbench.registry.plugins import loaded_sources, module_name
from rnbench.utils import atomic

# Detaches at once. Started again while the run goes on, it does nothing.
_START = """\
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
# `outbox` is all that travels back. `beat` changes for as long as the run lives.
_RUN = """\
while kill -0 $$ 2>/dev/null; do date >outbox/beat; sleep 5; done 9>&- &
PYTHONPATH="$PWD/code" python -m rnbench {arguments} >/dev/null 9>&-
status=$?
cp results/provenance.json outbox/ 2>/dev/null
echo $status >outbox/exit
"""


def write_bundle(folder: Path, plan: Plan, plugins: Sequence[str | Path], options: Sequence[str]) -> None:
    package = Path(__file__).parents[2]
    files = {
        f"code/rnbench/{file.relative_to(package)}": file.read_bytes() for file in package.rglob("*") if _own(file)
    }
    plugin_files, entry_points = _plugins(plugins)
    arguments = ["run", "study/study.yaml", "--out=results", *options, *(f"--plugin={name}" for name in entry_points)]
    scripts = {"start.sh": _START, "run.sh": _RUN.format(arguments=shlex.join(arguments))}
    files |= plugin_files | {name: text.encode() for name, text in (scripts | _suites(plan)).items()}
    for name, content in files.items():
        atomic.write(folder / name, content)
    for fingerprint, dataset in plan.datasets.items():
        save_dataset(dataset, folder / "study" / f"{fingerprint}.parquet")


def _own(file: Path) -> bool:
    return file.is_file() and "__pycache__" not in file.parts


def _suites(plan: Plan) -> dict[str, str]:
    """With every override applied, and data from a file, so that the head arrives at the same fits."""
    data = {cell.label.suite: cell.points[0].final.data for cell in plan.cells}
    suites = {}
    for index, suite in enumerate(plan.suites):
        # Overrides may have dropped the models or the protocol of a learning curve, which a suite file may not.
        judged = [entry.model for entry in suite.models if JUDGING in suite.protocols]
        suites[f"{index}.yaml"] = suite.model_dump(mode="json") | {
            "data": f"{data[suite.name]}.parquet",
            "add_plugins": False,
            "learning_curve": [name for name in suite.learning_curve if name in judged],
        }
    # JSON is YAML in which no key or name can be taken for anything else.
    files = suites | {"study.yaml": {"include": list(suites)}}
    return {f"study/{name}": json.dumps(fields, ensure_ascii=False) for name, fields in files.items()}


def _plugins(given: Sequence[str | Path]) -> tuple[dict[str, bytes], list[str]]:
    """The files to write, and those among them to load."""
    files, entry_points = {}, []
    for index, plugin in enumerate(given):
        # Its helpers go beside it, wherever they were found.
        for name, source in loaded_sources(plugin).items():
            own = Path(plugin).stem if name == module_name(plugin) else name.replace(".", "/")
            files[f"plugins/{index}/{own}{'/__init__' if source.is_package else ''}.py"] = source.code
        entry_points.append(f"plugins/{index}/{Path(plugin).name}")
    return files, entry_points
