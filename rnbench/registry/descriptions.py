"""Describes users' objects in plain values that are the same in every process, for keys and for provenance."""

import dis
import inspect
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import PurePath
from types import CellType, CodeType, FunctionType
from typing import Any

from rnbench.utils.digests import digest

_SCALARS = (bool, int, float, str, type(None))


def is_plain(value: Any) -> bool:
    """Whether a suite could have given it as it is."""
    return isinstance(value, _SCALARS)


def described(value: Any) -> Any:
    """A setting as JSON can hold it. Two settings that differ have different descriptions."""
    return Describer().describe(value)


class Describer:
    """Follows the code of the module `origin`, and of notebooks, to the constants that it reads.

    `modules` collects the homes of everything met, whose source is hashed apart.
    """

    def __init__(self, origin: str = "") -> None:
        self.followed, self.modules, self._seen = {origin, "__main__"}, set[str](), set[int]()

    def describe(self, value: Any) -> Any:
        if is_plain(value) or isinstance(value, PurePath):
            return str(value) if isinstance(value, PurePath) else value
        if isinstance(value, dict):
            return {str(name): self.describe(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self.describe, value))
        if isinstance(value, type | FunctionType):
            return self._code(value)
        if isinstance(value, partial):
            return self.describe([value.func, value.args, value.keywords])
        if hasattr(value, "tolist"):
            return value.tolist()
        if hasattr(value, "get_params"):
            return {"class": self._code(type(value)), **self.describe(value.get_params(deep=False))}
        return [self._code(type(value)), _pickled(value)]

    def _code(self, code: Any) -> Any:
        home = code.__module__ or ""
        self.modules.add(home)
        if home not in self.followed or id(code) in self._seen:
            return code.__qualname__ if home in self.followed else f"{home}.{code.__qualname__}"
        self._seen.add(id(code))
        if not getattr(sys.modules.get(home), "__file__", None):  # a notebook has no source to hash
            return [_pickled(code), list(self._read_by(code))]
        return [code.__qualname__, list(self._read_by(code))]

    def _read_by(self, code: Any) -> Iterator[Any]:
        """A script may take its constants from its arguments, which its source does not show."""
        for value in _mentioned(code):
            if inspect.ismodule(value):
                self.modules.add(value.__name__)
            elif isinstance(value, str) and {"/", "\\"} & set(value):
                continue  # a path, which differs between machines
            elif is_plain(value) or isinstance(value, type | FunctionType) or hasattr(value, "get_params"):
                yield self.describe(value)


def _mentioned(code: Any) -> list[Any]:
    """A class's bases and members, or the defaults, enclosed variables and globals of a function."""
    if isinstance(code, type):
        named = {name: getattr(value, "__func__", value) for name, value in vars(code).items()}
        functions, fixed = [value for value in named.values() if isinstance(value, FunctionType)], code.__bases__
    else:
        cells = zip(code.__code__.co_freevars, code.__closure__ or (), strict=True)
        named = {
            step.argval: code.__globals__.get(step.argval) for step in _steps(code) if step.opname == "LOAD_GLOBAL"
        }
        named |= {name: cell.cell_contents for name, cell in cells if cell != CellType()}
        functions, fixed = [code], (*(code.__defaults__ or ()), *(code.__kwdefaults__ or {}).values())
    # What the code itself assigns, such as a counter, is no constant.
    assigned = {step.argval for each in functions for step in _steps(each) if step.opname.startswith("STORE_")}
    constant = [name for name in named if callable(named[name]) or not (name in assigned or name.startswith("__"))]
    return [*fixed, *(named[name] for name in constant)]


def _steps(function: FunctionType) -> Iterator[dis.Instruction]:
    """A function's instructions, with those of the functions inside it."""
    bodies = [function.__code__]
    for body in bodies:
        bodies += [constant for constant in body.co_consts if isinstance(constant, CodeType)]
        yield from dis.get_instructions(body)


def _pickled(value: Any) -> str:
    import cloudpickle

    return digest(cloudpickle.dumps(value))
