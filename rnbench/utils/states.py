"""A predictor's state is flat, so the states of its parts go under prefixes."""

from collections.abc import Mapping

from rnbench.utils.arrays import Array


def prefixed(prefix: str, state: Mapping[str, Array]) -> dict[str, Array]:
    return {f"{prefix}/{name}": array for name, array in state.items()}


def section(prefix: str, state: Mapping[str, Array]) -> dict[str, Array]:
    """What `prefixed` was given."""
    return {name.removeprefix(f"{prefix}/"): array for name, array in state.items() if name.startswith(f"{prefix}/")}
