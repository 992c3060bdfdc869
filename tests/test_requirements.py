import ast
import configparser
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PACKAGES = ("kg", "encoders", "pipelines", "mooc_kg")
# Those of the extras, and pandas, which only a caller who asks for pandas frames needs.
OPTIONAL_MODULES = {"pandas", "torch_geometric", "torchbiggraph"}
OPTIONAL_MODULES |= {"fastapi", "prometheus_client", "pydantic", "starlette", "uvicorn"}


def find_imported_modules(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_install_requires_declares_every_imported_package():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    lines = config["options"]["install_requires"].strip().splitlines()
    declared = {canonicalize_name(Requirement(line).name) for line in lines}
    available = {*PACKAGES, *sys.stdlib_module_names, "_typeshed", *OPTIONAL_MODULES} | {
        module
        for module, distributions in packages_distributions().items()
        if declared.intersection(map(canonicalize_name, distributions))
    }
    undeclared = {
        module: str(path.relative_to(ROOT))
        for package in PACKAGES
        for path in (ROOT / package).rglob("*.py")
        for module in find_imported_modules(path)
        if module not in available
    }
    assert undeclared == {}
