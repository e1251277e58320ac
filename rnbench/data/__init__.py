"""The `Dataset`, the schema that describes it, and how it is split and stored."""

from rnbench.data.dataset import Dataset
from rnbench.data.schema import Band, Channel, Schema
from rnbench.utils.arrays import Array

__all__ = ["Array", "Band", "Channel", "Dataset", "Schema"]
