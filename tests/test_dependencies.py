"""What pyproject.toml declares is what the code imports, and the lock file has it."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
ONLY_BOUNDED = {"gmpy2"}


def imported():
    nodes = [node for path in (ROOT / "cyscan").rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    names |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names - {"cyscan"}


def test_the_dependencies_are_the_imports():
    declared = {canonicalize_name(Requirement(text).name) for text in PROJECT["dependencies"]}
    known = packages_distributions()
    providers = {module: set(map(canonicalize_name, known[module])) for module in imported()}
    assert [module for module, names in providers.items() if not names & declared] == []
    assert declared.difference(*providers.values()) == ONLY_BOUNDED


def test_the_lock_file_has_each_within_its_range():
    pins = (line.split("==") for line in (ROOT / "requirements.lock").read_text().splitlines() if line[0] != "#")
    locked = {canonicalize_name(name): version for name, version in pins}
    for wanted in map(Requirement, PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dev"]):
        assert locked[canonicalize_name(wanted.name)] in wanted.specifier, wanted
