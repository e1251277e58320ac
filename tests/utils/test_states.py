from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest

from rnbench.utils.arrays import Array
from rnbench.utils.states import Stored, from_state, to_state


@dataclass
class Inner:
    values: Array
    transfer: Annotated[Array, Stored("old", is_complex=True)]


@dataclass
class Outer:
    nested: Inner
    inline: Annotated[Inner, Stored("")]
    optional: Inner | None
    by_index: Mapping[int, Inner]
    arrays: Mapping[str, Array]
    custom: Annotated[int, Stored("n", write=lambda n: {"0": np.array(n)}, read=lambda state: int(state["0"]))]


INNER = Inner(np.arange(3), np.array([1 + 2j], dtype=np.complex64))


@pytest.mark.parametrize("optional", [INNER, None])
def test_nested_dataclasses_make_a_round_trip(optional):
    state = to_state(Outer(INNER, INNER, optional, {10: INNER, 2: INNER}, {"a/b": np.ones(1)}, 7))
    prefixes = ["nested/", "", "by_index/2/", "by_index/10/"] + (["optional/"] if optional else [])
    assert set(state) == {prefix + key for prefix in prefixes for key in ("values", "old")} | {"arrays/a/b", "n/0"}
    assert not any(np.iscomplexobj(array) for array in state.values())

    outer = from_state(Outer, state)
    assert (list(outer.by_index), list(outer.arrays), outer.custom) == ([2, 10], ["a/b"], 7)
    assert (outer.optional is None) == (optional is None)
    for inner in (outer.nested, outer.inline, outer.by_index[10]):
        np.testing.assert_array_equal(inner.transfer, INNER.transfer, strict=True)


def test_a_missing_array_is_an_error_unless_it_is_given():
    with pytest.raises(KeyError, match="old"):
        from_state(Inner, {"values": INNER.values})
    assert from_state(Inner, {"values": INNER.values}, transfer=INNER.transfer).transfer is INNER.transfer
