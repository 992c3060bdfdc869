"""Detects a user's module that shadows one of mooc-kg's top-level packages."""

import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path

_PACKAGE_NAMES = ("kg", "encoders", "pipelines")


def resolve_packages() -> None:
    """Ensure that each package name imports mooc-kg's package. No user module is executed.

    Raises ImportError, with the shadowing path, if a name resolves to another module.
    """
    install_directory = Path(__file__).parents[1]
    for name in _PACKAGE_NAMES:
        spec = find_spec(name)
        if spec is None:
            continue
        if spec.origin is None and name not in sys.modules:
            # A directory without __init__.py takes precedence over an editable install.
            _import_package(name, install_directory)
            continue
        path = Path(spec.origin or next(iter(spec.submodule_search_locations or ())))
        if path.parent.resolve() != (install_directory / name).resolve():
            shadowing_path = path.parent if path.stem == "__init__" else path
            raise ImportError(
                f"{path}: shadows mooc-kg's own package {name!r}, so mooc_kg cannot be imported. "
                f"To fix this, rename {shadowing_path}, for example to my_{shadowing_path.name}.",
                name=name,
                path=str(path),
            )


def _import_package(name: str, directory: Path) -> None:
    spec = PathFinder.find_spec(name, [str(directory)])
    if spec and spec.loader:
        sys.modules[name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)
