"""The simulated vehicles that the scripts of this folder share, and a cache of what they simulate.

The coupled car comes with four sets of accelerometers. The last two need the simulator's private names, because the
simulator is frozen and has no option for them. The car itself is the same in all four.

    coupled      One on each knuckle: 12 channels
    subframes    Also two on each subframe: 24 channels
    wheel-side   One on the wheel side of each of the 14 mounts on the body, and no others: 42 channels
    body-side    One on the body side of each of those mounts, and no others: 42 channels
"""

import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass, fields
from itertools import product
from pathlib import Path
from typing import TypeVar

import numpy as np

from rnbench import Channel, Dataset
from rnbench.datasets.simulator import Recordings
from rnbench.datasets.simulator.coupled import vehicle as model
from rnbench.datasets.simulator.vehicle import AXES, AXLES
from rnbench.simulator import CoupledCampaign

sys.path.append(str(Path(__file__).parents[2]))
from tests.rig import Rig

Result = TypeVar("Result")

TRAINING_BUILDS = 16
TEST_BUILDS = 8


@dataclass(frozen=True)
class _VehicleWithOtherSensors(model.CoupledVehicle):
    """Reports `sensor_motion` [channels, coordinates] in place of the motion of the usual sensors."""

    sensor_motion: np.ndarray

    def _sensors(self, name: str, position: np.ndarray) -> np.ndarray:
        return self.sensor_motion


class SensorsAtMounts(CoupledCampaign):
    """The coupled car with a triaxial accelerometer at one end of every spring that ends on the body."""

    def __init__(self, seed: int, on_body: bool) -> None:
        super().__init__(seed)
        self.joint_by_point = {}
        motions = []
        # Each spring has the index of its joint, its side of the car and its position. A joint is a part, or a
        # connection that is the same in all builds.
        for spring, (index, side, position) in enumerate(model._SPRINGS):
            joint = (model.PARTS + model._FIXED_JOINTS)[index]
            wheel_side, body_side = joint.joins
            if body_side == "body":
                self.joint_by_point[f"point {spring}"] = joint.name
                end = body_side if on_body else wheel_side
                motions.append(self.vehicle._motion(end, side, AXLES.index(joint.axle), position, spring))
        vehicle_fields = [getattr(self.vehicle, field.name) for field in fields(self.vehicle)]
        self.vehicle = _VehicleWithOtherSensors(*vehicle_fields, np.vstack(motions))

    @property
    def channels(self) -> list[Channel]:
        """The accelerations, and then the parts' stiffnesses. A part without a sensor names those of the top mounts."""
        channels = [
            Channel(f"{point} {axis}", "acceleration", "dB re 1 µm/s²")
            for point, axis in product(self.joint_by_point, AXES)
        ]
        for part, axis in product(model.PARTS, AXES):
            nearest = part.name if "body" in part.joins else f"{part.axle} top mount"
            points = tuple(point for point, joint in self.joint_by_point.items() if joint == nearest)
            channels.append(Channel(f"{part.name} {axis}", "stiffness", "dB re 1 N/m", part.name, points))
        return channels


# Each makes a vehicle from a seed. "paths" and "rig" add up independent transfer paths, unlike the coupled car.
VEHICLES = {
    "paths": lambda seed: Recordings("paths", seed),
    "rig": Rig,
    "coupled": CoupledCampaign,
    "subframes": lambda seed: CoupledCampaign(seed, subframe_sensors=True),
    "wheel-side": lambda seed: SensorsAtMounts(seed, on_body=False),
    "body-side": lambda seed: SensorsAtMounts(seed, on_body=True),
}


def cached(folder: Path | None, name: str, compute: Callable[[], Result]) -> Result:
    """Return the result of `compute`, which is kept under this name if there is a folder. Use only your own folder."""
    if folder is None:
        return compute()
    path = folder / f"{name}.pickle"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(compute()))
    return pickle.loads(path.read_bytes())


def measured_builds(setting: str, seed: int, cache: Path | None) -> Dataset:
    """Return one run of each training build and then of each test build."""
    builds = range(TRAINING_BUILDS + TEST_BUILDS)
    return cached(cache, f"{setting}-{seed}", lambda: VEHICLES[setting](seed).dataset(builds))
