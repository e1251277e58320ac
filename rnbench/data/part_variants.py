"""The names of the variants of parts, such as "soft" and "hard" for a top mount.

A part is a component whose stiffness or damping is given by tables, which are input channels. A variant is one version
of it. A build is one prototype, and a sample is one measurement of it. The names are labels for people: no model sees
them, and they do not enter the hash by which stored results are matched with their data. A table's `Channel` has
`is_design` set.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from rnbench.data import validation
from rnbench.data.schema import Channel
from rnbench.utils.arrays import Array
from rnbench.utils.errors import InputError, unknown_name_message
from rnbench.utils.names import find_name, normalise_name


def component_of(channel: Channel) -> str:
    """Return the name of the component that a table describes. Its stiffness and its damping share this name."""
    return channel.part or channel.name


def components(channels: Sequence[Channel]) -> list[str]:
    """Return the names of the components that the tables among some channels describe."""
    return list(dict.fromkeys(component_of(channel) for channel in channels if channel.is_design))


def parse_variants(given: Mapping[str, ArrayLike], channels: Sequence[Channel], group: Array) -> dict[str, Array]:
    """Check the argument `variants` of a dataset.

    Args:
        given: The variant's name in every sample, by the name of the part. A blank means that it is not known.
        channels: The dataset's inputs.
        group: Every sample's build, [samples].

    Returns:
        The names, [samples], of each part that has any. Several spellings of one name all become the first.
    """
    known = components(channels)
    variants = {}
    for part, values in given.items():
        index = find_name(str(part), known)
        if index is None:
            cause = unknown_name_message("part", str(part), known) if known else "No channel describes a part."
            raise InputError(f"variants names the part {part!r}. {cause}")
        names = validation.as_names(f"variants[{part!r}]", values, may_be_blank=True).tolist()
        if len(names) != len(group):
            raise InputError(f"variants[{part!r}] has {len(names)} names, but there are {len(group)} samples.")
        first_spellings: dict[str, str] = {}
        names = [first_spellings.setdefault(normalise_name(name), name) for name in names]
        _variant_by_build(known[index], names, group)  # This refuses a build with two variants.
        if any(names):
            variants[known[index]] = np.array(names)
    return variants


def variants_of_builds(variants: Mapping[str, Array], group: Array, builds: Sequence[str]) -> dict[str, list[str]]:
    """Look up the variants that some builds have.

    Args:
        variants: The variant's name in every sample, [samples], by the name of the part.
        group: Every sample's build, [samples].
        builds: The names of the builds to look up.

    Returns:
        For each part, its variant in each of `builds`, or "" where that is not known.
    """
    result = {}
    for part, names in variants.items():
        name_by_build = _variant_by_build(part, names.tolist(), group)
        result[part] = [name_by_build.get(build, "") for build in builds]
    return result


def _variant_by_build(part: str, names: list[str], group: Array) -> dict[str, str]:
    name_by_build: dict[str, str] = {}
    for build, name in zip(group.tolist(), names, strict=True):
        if name and name_by_build.setdefault(build, name) != name:
            raise InputError(
                f"The runs of {build} have the variants {name_by_build[build]!r} and {name!r} of {part}. "
                "With another part, it is another build, so give it another name."
            )
    return name_by_build
