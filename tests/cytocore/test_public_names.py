import ast
import doctest
import inspect
import re
import subprocess
import sys

import pytest

import cytocore


@pytest.mark.parametrize("name", cytocore.__all__)
def test_a_public_name_documents_its_parameters_and_its_example_runs(name, tmp_path, monkeypatch):
    assert name in dir(cytocore)
    public = getattr(cytocore, name)
    text = inspect.cleandoc(public.__doc__ or "")
    parameters = text.partition("Parameters\n")[2].partition("Examples\n")[0]
    assert [each for each in inspect.signature(public).parameters if not re.search(rf"\b{each}\b", parameters)] == []
    monkeypatch.chdir(tmp_path)
    names = {**vars(inspect.getmodule(public)), "cytocore": cytocore}
    example = doctest.DocTestParser().get_doctest(text, names, name, None, None)
    outcome = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS).run(example)
    assert outcome.attempted and not outcome.failed


def test_type_checkers_are_shown_the_names_that_are_exported():
    imports = [node for node in ast.walk(ast.parse(inspect.getsource(cytocore))) if isinstance(node, ast.ImportFrom)]
    shown = {each.asname: node.module for node in imports for each in node.names if each.asname}
    assert shown == cytocore._EXPORTS | {"client": "cytocore"}


def test_forms_can_read_the_registry_without_the_numerical_libraries():
    program = "import sys, cytocore.predictors.registry; sys.exit('numpy' in sys.modules)"
    assert subprocess.call([sys.executable, "-c", program]) == 0
