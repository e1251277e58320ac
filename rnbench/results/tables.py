"""A results folder, read back as pandas tables."""

from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from rnbench.data.dataset import Dataset
from rnbench.data.files import load_dataset
from rnbench.results import parquet, provenance

ENTRY = ["suite", "dataset", "model", "variant"]


def model_label(model: object, variant: object) -> str:
    return f"{model} ({variant})" if variant else str(model)


class Results:
    """Each table is read when it is first asked for."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.provenance: dict[str, Any] = provenance.read(self.folder)

    def __repr__(self) -> str:
        return f"Results({str(self.folder)!r})"

    @cached_property
    def scores(self) -> pd.DataFrame:
        return self._table("scores")

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """The verdict on each pair of models, for each metric."""
        return self._table("comparisons")

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return self._table("predictions")

    @cached_property
    def grid(self) -> pd.DataFrame:
        return self._table("grid")

    @cached_property
    def curves(self) -> pd.DataFrame:
        """Values by epoch (`loss`, and EINN's `term_*` and `weight_*`), or by channel (`gate`)."""
        return self._table("curves")

    @cached_property
    def learning(self) -> pd.DataFrame:
        """Test RMSE against the number of training builds."""
        return self._table("learning")

    @cached_property
    def plan(self) -> pd.DataFrame:
        """How many splits were asked of each model under each protocol."""
        return pd.DataFrame(self.provenance["plan"])

    @cached_property
    def failures(self) -> pd.DataFrame:
        """The fits that failed, in grids too, with the cause in `status`."""
        columns = [*ENTRY, "protocol", "split", "fit_id", "status"]
        # A study that is passed on may keep its scores alone.
        kept = [getattr(self, name) for name in ("grid", "learning") if (self.folder / f"{name}.parquet").exists()]
        failed = pd.concat([table.loc[table["status"] != "ok", columns] for table in (self.scores, *kept)])
        return failed.drop_duplicates([*ENTRY, "fit_id"], ignore_index=True)

    def dataset(self, name: str) -> Dataset:
        dataset = load_dataset(self.folder / "data" / f"{self.provenance['datasets'][name]['hash']}.parquet")
        dataset.name = name
        return dataset

    def leaderboard(self) -> pd.DataFrame:
        """Test RMSE under `grouped`, best first in each suite, with the leaking `paper` figure beside it."""
        test = self.scores.query("part == 'test' and status == 'ok'").astype({"rmse": float, "mean_rmse": float})
        board = self.plan[ENTRY].drop_duplicates().set_index(ENTRY)
        for protocol, prefix in (("grouped", ""), ("paper", "paper_")):
            splits = test[test["protocol"] == protocol].groupby(ENTRY)
            board[f"{prefix}rmse"] = splits["rmse"].mean()
            board[f"{prefix}spread"] = splits["rmse"].std()
            board[f"{prefix}skill"] = 1 - splits["rmse"].mean() / splits["mean_rmse"].mean()
        board["fits"] = test.groupby(ENTRY).size().reindex(board.index, fill_value=0)
        board["planned"] = self.plan.groupby(ENTRY)["splits"].sum()
        board = board.reset_index()
        order = board.assign(position=pd.factorize(board["suite"])[0]).sort_values(["position", "rmse", "paper_rmse"])
        return order.drop(columns="position").reset_index(drop=True)

    def _table(self, name: str) -> pd.DataFrame:
        table: pd.DataFrame = parquet.read(self.folder / f"{name}.parquet").to_pandas()
        return table
