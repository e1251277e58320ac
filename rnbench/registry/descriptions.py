"""Describes users' settings, functions and classes as JSON values that are the same in every process.

A fit is one trained model, and its key is a hash of everything that determines it.

A stored fit is reused only if its key is unchanged. A user's object cannot be hashed by its `repr`, which may contain a
memory address. Nor is its source file enough: a notebook has none, and a script may take its constants from the command
line. So an object is described by what it contains and refers to. The descriptions are also recorded with the results,
to show how those were made.
"""

import dis
import inspect
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import PurePath
from types import CellType, CodeType, FunctionType
from typing import Any

from rnbench.utils.digests import digest

_JSON_SCALARS = (bool, int, float, str, type(None))


def is_json_scalar(value: Any) -> bool:
    """Return whether a value is a Boolean, a number, a text or None, which a YAML file can state directly."""
    return isinstance(value, _JSON_SCALARS)


def describe_setting(value: Any) -> Any:
    """Return a JSON value that describes a setting. Two settings that differ have different descriptions."""
    return Describer().describe(value)


class Describer:
    """Describes values, and collects the modules that their code comes from.

    A function or class of the module `origin`, or of the running script or notebook, is described together with the
    constants and code that it refers to. Any other is described by its full name alone. By default there is no such
    module, and only the script or notebook is followed.

    Attributes:
        modules: The names of the modules of all code that was described. Their source files are hashed separately.
    """

    def __init__(self, origin: str = "") -> None:
        self.modules: set[str] = set()
        self._followed_modules = {origin, "__main__"}
        self._visited_ids: set[int] = set()

    def describe(self, value: Any) -> Any:
        """Return a JSON value that describes any Python object."""
        if isinstance(value, PurePath):
            return str(value)
        if is_json_scalar(value):
            return value
        if isinstance(value, dict):
            return {str(name): self.describe(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.describe(item) for item in value]
        if isinstance(value, type | FunctionType):
            return self._describe_code(value)
        if isinstance(value, partial):
            return self.describe([value.func, value.args, value.keywords])
        if hasattr(value, "tolist"):  # An array or a tensor.
            return value.tolist()
        if hasattr(value, "get_params"):  # A scikit-learn estimator.
            return {"class": self._describe_code(type(value)), **self.describe(value.get_params(deep=False))}
        return [self._describe_code(type(value)), _pickle_digest(value)]

    def _describe_code(self, code: Any) -> Any:
        """Describe a function or a class."""
        module = code.__module__ or ""
        self.modules.add(module)
        if module not in self._followed_modules:
            return f"{module}.{code.__qualname__}"
        # Code is described in full only once, so that functions that refer to each other do not recurse for ever.
        if id(code) in self._visited_ids:
            return code.__qualname__
        self._visited_ids.add(id(code))
        # A notebook has no source file to hash, so its code is identified by its pickled form.
        has_source_file = getattr(sys.modules.get(module), "__file__", None)
        identity = code.__qualname__ if has_source_file else _pickle_digest(code)
        references = _class_references(code) if isinstance(code, type) else _function_references(code)
        return [identity, list(self._describe_references(references))]

    def _describe_references(self, references: Iterable[Any]) -> Iterator[Any]:
        """Describe the scalars, functions, classes and estimators among the values that some code refers to.

        Tuples are searched for them too. Any other value, such as a list, a dictionary or an array, is left out,
        because the code may change it while it runs, as it does a cache or a log. That would change the key with
        every fit. So in a script, a change to such a value is noticed only if the source code changes too.
        """
        for value in references:
            if inspect.ismodule(value):
                self.modules.add(value.__name__)
            elif isinstance(value, str) and ("/" in value or "\\" in value):
                continue  # It is probably a path, which differs between machines.
            elif isinstance(value, tuple):
                yield list(self._describe_references(value))
            elif is_json_scalar(value) or isinstance(value, type | FunctionType) or hasattr(value, "get_params"):
                yield self.describe(value)


def _class_references(cls: type) -> list[Any]:
    """Return the base classes, methods and constant attributes of a class."""
    # `__func__` is the function inside a class method or a static method.
    members = {name: getattr(value, "__func__", value) for name, value in vars(cls).items()}
    methods = [value for value in members.values() if isinstance(value, FunctionType)]
    return [*cls.__bases__, *_constants(members, methods)]


def _function_references(function: FunctionType) -> list[Any]:
    """Return the default arguments of a function, and the constant global and enclosed variables that it reads."""
    variables = {}
    for instruction in _instructions(function):
        if instruction.opname == "LOAD_GLOBAL":
            variables[instruction.argval] = function.__globals__.get(instruction.argval)
    # A cell holds a variable of an enclosing function. It is empty if that variable has no value, and then cannot be
    # read.
    empty_cell = CellType()
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if cell != empty_cell:
            variables[name] = cell.cell_contents
    positional_defaults = function.__defaults__ or ()
    keyword_defaults = function.__kwdefaults__ or {}
    return [*positional_defaults, *keyword_defaults.values(), *_constants(variables, [function])]


def _constants(variables: dict[str, Any], functions: Iterable[FunctionType]) -> list[Any]:
    """Return the values of the variables that are callable or constant.

    A variable that one of the `functions` assigns, such as a counter, is not constant. Python's own attributes, whose
    names begin with two underscores, are left out too.
    """
    assigned_names = set()
    for function in functions:
        for instruction in _instructions(function):
            if instruction.opname.startswith("STORE_"):
                assigned_names.add(instruction.argval)
    return [
        value
        for name, value in variables.items()
        if callable(value) or not (name in assigned_names or name.startswith("__"))
    ]


def _instructions(function: FunctionType) -> Iterator[dis.Instruction]:
    """Yield the bytecode instructions of a function and of all functions that are defined inside it."""
    bodies = [function.__code__]  # It grows during the loop.
    for body in bodies:
        bodies += [constant for constant in body.co_consts if isinstance(constant, CodeType)]
        yield from dis.get_instructions(body)


def _pickle_digest(value: Any) -> str:
    import cloudpickle

    return digest(cloudpickle.dumps(value))
