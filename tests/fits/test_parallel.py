import ipaddress
import json

import joblib
import pytest

from rnbench import InputError
from rnbench.surrogate.fitted_model import load_model
from rnbench.surrogate.fitting import fit
from rnbench.training.local_sgd import AVERAGING_INTERVAL_STEPS

WITNESS = """
import json, os, pathlib, psutil, rnbench, torch

@rnbench.model("witness", lr=0.03)
class Witness(torch.nn.Module):
    def __init__(self, channels, lines):
        super().__init__()
        self.mix, self.steps = torch.nn.Conv1d(channels * lines, lines, 1, groups=lines), 0

    def forward(self, x):
        self.steps += self.training
        if self.training and self.steps < 40:
            sockets = psutil.Process().net_connections() if self.steps == 1 else []
            addresses = [end.ip for socket in sockets for end in (socket.laddr, socket.raddr) if end]
            with pathlib.Path(__file__).with_name(f"{os.getpid()}.log").open("a") as log:
                print(json.dumps([x.sum().item(), self.mix.weight.sum().item(), addresses]), file=log)
        return self.mix(x.mT.flatten(1)[..., None])[..., 0]
"""


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores")
def test_two_workers_train_one_network_on_loopback(small, tmp_path):
    (tmp_path / "witness.py").write_text(WITNESS)
    settings = {"epochs": 40, "early_stopping": 4, "optimizer": "adamw"}  # a worker that stopped alone would hang
    fit(small, "witness", settings=settings, workers=2, plugins=[tmp_path / "witness.py"], out=tmp_path / "model")
    errors = load_model(tmp_path / "model").errors.loc["spectrum"]
    assert errors["rmse"] < 0.5 * errors["mean_rmse"]

    logs = [list(map(json.loads, log.read_text().splitlines())) for log in tmp_path.glob("*.log")]
    (rows, weights, addresses), (other_rows, other_weights, other_addresses) = (zip(*log, strict=True) for log in logs)
    assert rows[0] != other_rows[0]
    assert weights[:39:AVERAGING_INTERVAL_STEPS] == other_weights[:39:AVERAGING_INTERVAL_STEPS]  # the first fit
    assert weights[AVERAGING_INTERVAL_STEPS - 1] != other_weights[AVERAGING_INTERVAL_STEPS - 1]
    assert addresses[0]
    for address in addresses[0] + other_addresses[0]:
        assert ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback


def test_more_workers_than_cores_are_refused(small):
    with pytest.raises(InputError, match="Ask for fewer"):
        fit(small, "cnn", workers=100_000)
