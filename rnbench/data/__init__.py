"""The `Dataset`, the schema that describes it, and how it is split and stored.

These terms are used throughout the package:

- A build is one configuration of a vehicle. A run is one measurement of a build, and is one row or sample of a dataset.
- A spectral line, or line, is one frequency of a spectrum. All spectra of a dataset have the same lines.
- A channel is one spectrum of a run. The inputs are accelerations, and the stiffness or damping tables of parts.
- A part is a component such as a bush or a strut. Its table gives its stiffness or damping at every line, for one axis.
- A target is a response channel that is to be predicted, such as a microphone at the driver's ear.
- A covariate is one value for each run: a condition such as the speed, or a design factor such as the tyre brand.
"""

from rnbench.data.bands import Band
from rnbench.data.dataset import Dataset
from rnbench.data.schema import Channel, Schema
from rnbench.utils.arrays import Array

__all__ = ["Array", "Band", "Channel", "Dataset", "Schema"]
