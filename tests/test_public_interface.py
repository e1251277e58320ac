"""Every public name is documented, and the examples in the docstrings run."""

import doctest
import inspect

import pytest

import rnbench


def public_objects(module, prefix=""):
    """Return the public functions and classes by their names, with those of the public submodules."""
    objects = {}
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            objects |= public_objects(value, f"{name}.")
        elif inspect.isfunction(value) or inspect.isclass(value):
            objects[prefix + name] = value
    return objects


PUBLIC = public_objects(rnbench)
FUNCTIONS = [name for name, value in PUBLIC.items() if inspect.isfunction(value)]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_documents_its_arguments_and_result_with_an_example(name):
    signature = inspect.signature(PUBLIC[name])
    docstring = inspect.getdoc(PUBLIC[name])
    arguments = docstring.partition("Args:")[2].partition("\n\n")[0]
    assert [parameter for parameter in signature.parameters if f"{parameter}:" not in arguments] == []
    assert "Returns:" in docstring or signature.return_annotation is None
    assert ">>> " in docstring.partition("Examples:")[2]


@pytest.mark.parametrize("name", [name for name, value in PUBLIC.items() if ">>> " in (value.__doc__ or "")])
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for example in doctest.DocTestFinder().find(PUBLIC[name], name, globs={}):
        runner.run(example)
    assert runner.tries and not runner.failures


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if "." not in name])
def test_the_class_that_a_function_returns_is_public(name):
    returned = inspect.signature(PUBLIC[name]).return_annotation
    is_ours = getattr(returned, "__module__", "").startswith("rnbench.")
    assert not is_ours or returned in PUBLIC.values()


@pytest.mark.parametrize("name", ["predict", "whatif", "Variant", "suggest", "paths"])
def test_functions_that_take_a_model_take_it_in_the_same_way(name):
    parameters = inspect.signature(PUBLIC[name]).parameters
    assert next(iter(parameters)) == "model"
    shared = ["plugins"] if name == "predict" else ["plugins", "build", "at"]
    assert all(parameters[parameter].kind is inspect.Parameter.KEYWORD_ONLY for parameter in shared)
