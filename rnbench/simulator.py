"""The public interface of the road-noise simulator, which also gives the truth behind its data."""

from rnbench.datasets.simulator import Campaign, CoupledCampaign

__all__ = ["Campaign", "CoupledCampaign"]
