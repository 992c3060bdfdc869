import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Like setuptools' editable install: a finder that comes after the search of sys.path.
EDITABLE_INSTALL = f"""
import sys
from importlib.machinery import PathFinder
class Finder:
    def find_spec(name, path=None, target=None):
        return PathFinder.find_spec(name, [{str(ROOT)!r}])
sys.meta_path.append(Finder)
"""
WHEEL_INSTALL = f"import sys; sys.path.append({str(ROOT)!r})\n"
parametrize_install = pytest.mark.parametrize(
    "install", [EDITABLE_INSTALL, WHEEL_INSTALL], ids=["editable", "wheel"]
)


def run_script(path, install):
    path.write_text(f"{install}import mooc_kg, encoders, pipelines\nprint(pipelines.__file__)")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [sys.executable, "-S", path]
    return subprocess.run(command, capture_output=True, text=True, env=environment)


@parametrize_install
@pytest.mark.parametrize(
    "name", ["kg.py", "encoders.py", "pipelines.py", "kg/__init__.py", "pipelines/__init__.py"]
)
def test_resolve_packages_names_a_shadowing_module_without_running_it(tmp_path, install, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("print('executed')")
    result = run_script(tmp_path / "run.py", install)
    assert f"ImportError: {tmp_path / name}: shadows" in result.stderr
    assert f"rename {tmp_path / Path(name).parts[0]}," in result.stderr
    assert not result.stdout


def test_resolve_packages_names_the_script_itself(tmp_path):
    result = run_script(tmp_path / "pipelines.py", WHEEL_INSTALL)
    assert f"rename {tmp_path / 'pipelines.py'}," in result.stderr


@parametrize_install
def test_resolve_packages_ignores_data_directories(tmp_path, install):
    for name in ("kg", "encoders", "pipelines"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "data.csv").touch()
    result = run_script(tmp_path / "run.py", install)
    assert (result.stdout.strip(), result.stderr) == (str(ROOT / "pipelines/__init__.py"), "")
