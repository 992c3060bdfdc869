import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from kg import sample

os.environ["HF_HUB_OFFLINE"] = "1"  # read when the hub's client is imported
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # waiting threads leave their core to the other worker
settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")


class FailureReporter:
    """Prints each failure at once, so that a run that is killed or times out still names it."""

    def __init__(self, config):
        self.config = config

    def pytest_runtest_logreport(self, report):
        terminal = self.config.pluginmanager.get_plugin("terminalreporter")
        if report.failed and terminal:
            crash = getattr(report.longrepr, "reprcrash", None)
            message = " ".join(str(crash.message if crash else report.longrepr).split())
            terminal.write(
                f"\nFAILED {report.nodeid} ({report.when}): {message[:300]}\n", flush=True
            )


def pytest_addoption(parser):
    parser.addoption(
        "--gpu", action="store_true", help="run every job whose device is auto on CUDA"
    )


def pytest_collection_modifyitems(items):
    # The quick tests of `kg` go last, so that the workers finish together.
    items.sort(key=lambda item: item.nodeid.startswith("tests/kg/"))


def pytest_configure(config):
    if not config.getoption("gpu"):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        os.environ.pop("KG_DEVICE", None)
        return
    import torch

    if not torch.cuda.is_available():
        raise pytest.UsageError("--gpu requires a CUDA device, and torch detects none.")
    os.environ["KG_DEVICE"] = "cuda"  # auto selects the CPU for jobs as small as the tests'
    config.pluginmanager.register(FailureReporter(config))


@pytest.fixture(autouse=True, scope="session")
def isolate_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KG_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def use_one_thread():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        yield


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    from tests.stand_in import write_tiny_bert

    return str(write_tiny_bert(tmp_path_factory.mktemp("tiny-bert")))


@pytest.fixture(scope="session")
def sample_files(tmp_path_factory, tiny_encoder):
    """The sample catalogue's graph and table."""
    from pipelines.build import build
    from pipelines.pretrain import pretrain

    directory = tmp_path_factory.mktemp("sample")
    graph = build(sample.FOLDER, directory / "graph.h5")
    pretrain(graph, directory / "table.h5", encoder=tiny_encoder)
    return directory / "graph.h5", directory / "table.h5"


@pytest.fixture
def write_source(tmp_path):
    """Write files, given as ``lectures_csv="..."``, into a fresh directory."""

    def write(**files):
        directory = tmp_path / "source"
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        for name, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            (directory / name.replace("_", ".")).write_bytes(data)
        return directory

    return write


@pytest.fixture
def kg(capsys):
    """Run the command, check its exit status, and return its stdout, or stderr on a failure."""
    from pipelines.cli import main

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        output = capsys.readouterr()
        assert stopped.value.code == status, output.err
        return output.err if status else output.out

    return run


@pytest.fixture(scope="session")
def real_data():
    directory = Path(os.environ.get("KG_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("set KG_DATA to a directory with the benchmark data")
    return directory
