import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
import pytest

from encoders import distributed
from kg.table import load_table
from pipelines.evaluate.links import evaluate_links
from pipelines.pretrain import pretrain
from tests.groups import write_groups

ROOT = Path(__file__).parents[2]
SCRIPT = ROOT / "pipelines" / "pretrain.py"
ENDLESS_TRAINING_OPTIONS = ["--no-text", "--dim", 8, "--epochs", 10**6, "--device", "cpu"]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def plan_torchrun_launch(*arguments):
    launcher_options = [
        "--nproc-per-node",
        2,
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        find_free_port(),
    ]
    return [(["-m", "torch.distributed.run", *launcher_options, *arguments], {})]


def plan_separate_launches(*arguments):
    environment = {
        "WORLD_SIZE": "2",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(find_free_port()),
    }
    return [(arguments, environment | {"RANK": rank}) for rank in "01"]


@contextmanager
def start_processes(launches, **environment):
    processes = [
        psutil.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=ROOT,
            env=os.environ | rank_environment | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for arguments, rank_environment in launches
    ]
    try:
        yield processes
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                for member in (*process.children(recursive=True), process):
                    member.kill()


def run_processes(launches, **environment):
    """Run the processes to completion, and return each one's stdout and stderr."""
    with start_processes(launches, **environment) as processes:
        outputs = [process.communicate(timeout=180) for process in processes]
        assert not any(process.returncode for process in processes), outputs
    return outputs


@pytest.fixture(scope="module")
def grouped_graph(tmp_path_factory):
    return write_groups(tmp_path_factory.mktemp("groups"))


@pytest.fixture(scope="module")
def jobs(grouped_graph, sample_files, tiny_encoder):
    links = {
        "graph": str(grouped_graph),
        "text": False,
        "dim": 16,
        "negatives": 20,
        "device": "cpu",
    }
    moocrep = {"graph": str(sample_files[0]), "encoder": tiny_encoder, "device": "cpu"}
    moocrep |= {"direction": False, "epochs": 2, "learning_rate": 0.001}
    job_options = {
        "complex": links,
        "rote": links | {"method": "rote", "epochs": 10},
        "in torch": links | {"device": "cpu:0", "epochs": 3},
        "moocrep": moocrep,
        "end to end": moocrep | {"end_to_end": True},
    }
    return job_options | (
        {"gnn": moocrep | {"method": "gnn"}} if find_spec("torch_geometric") else {}
    )


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory, jobs, sample_files):
    """Rank 0's directory, and each rank's results."""
    directory = tmp_path_factory.mktemp("ranks")
    for rank in (0, 1):
        rank_jobs = dict(jobs)
        for name in ("rote", "end to end"):
            rank_jobs |= {f"{name}, stopped": jobs[name] | {"stop_after": 11}}
            rank_jobs |= {f"{name}, resumed": jobs[name]}
        rank_jobs["the options"] = jobs["rote"] | {"seed": rank}
        rank_jobs["the graph"] = jobs["rote"] | ({"graph": str(sample_files[0])} if rank else {})
        (directory / str(rank)).mkdir()
        (directory / str(rank) / "jobs.json").write_text(json.dumps(rank_jobs))
    run_processes(plan_separate_launches("-m", "tests.rank_jobs", directory), OMP_NUM_THREADS="64")
    return directory / "0", [json.loads((directory / n / "results.json").read_text()) for n in "01"]


def test_joined_has_world_size_1_without_torchrun():
    rows = np.ones((2, 3), "f")
    with distributed.joined():
        assert (distributed.get_rank(), distributed.get_world_size()) == (0, 1)
        assert distributed.all_gather_arrays(rows)[0] is rows


def test_synchronize_updates_averages_equal_and_sums_orthogonal_updates(two_ranks):
    for results in two_ranks[1]:
        merged = results["collectives"]
        np.testing.assert_allclose(merged["vectors"], [[3, 1], [3, 3], [4, 4], [1, 1]], 1e-6)
        # The accumulators are summed; the bias, in the middle column, is scaled like its vector.
        np.testing.assert_allclose(merged["state"], [[9, 5, 9], [9] * 3, [9] * 3, [1] * 3], 1e-6)


def test_joined_gathers_unequal_shapes_and_divides_the_cores(two_ranks):
    for results in two_ranks[1]:
        assert results["collectives"]["gathered"] == [[], [[0.5] * 3] * 2]
        assert results["collectives"]["threads"] <= max(1, os.cpu_count() // 2)


def test_pretrain_gives_all_ranks_one_model_that_rank_0_writes(two_ranks, jobs):
    directory, (first, second) = two_ranks
    for name in jobs:
        assert first[name] == second[name]
        assert load_table(directory / f"{name}.h5").vectors.tolist() == first[name]["vectors"]
    assert not list((directory.parent / "1").glob("*.h5"))


@pytest.mark.parametrize("name", ["complex", "rote", "in torch"])
def test_pretrain_link_model_on_two_ranks_matches_one_rank_quality(
    two_ranks, jobs, grouped_graph, name
):
    one = evaluate_links(grouped_graph, pretrain(**jobs[name]))[0]
    two, *_, baseline = evaluate_links(grouped_graph, two_ranks[0] / f"{name}.h5")
    assert two.metrics["mean_rank"] < 1.15 * one.metrics["mean_rank"]
    assert two.metrics["mean_rank"] < baseline.metrics["mean_rank"] / 3


@pytest.mark.parametrize("name", ["moocrep", "gnn", "end to end"])
def test_pretrain_moocrep_on_two_ranks_correlates_with_one_rank(two_ranks, jobs, name):
    if name not in jobs:
        pytest.skip("needs torch-geometric")
    initial = pretrain(**jobs[name] | {"epochs": 0}).vectors
    one, two = pretrain(**jobs[name]).vectors - initial, two_ranks[1][0][name]["vectors"] - initial
    assert np.corrcoef(one.ravel(), two.ravel())[0, 1] > 0.7
    assert 0.7 < np.linalg.norm(two) / np.linalg.norm(one) < 1.4


@pytest.mark.parametrize("name", ["rote", "end to end"])
def test_pretrain_resumes_all_ranks_from_the_checkpoint_of_rank_0(two_ranks, name):
    for results in two_ranks[1]:
        uninterrupted, resumed = results[name], results[f"{name}, resumed"]
        assert resumed == {
            "steps": uninterrupted["steps"] - 11,
            "vectors": uninterrupted["vectors"],
        }


@pytest.mark.parametrize("difference", ["the graph", "the options"])
def test_pretrain_rejects_ranks_with_different_inputs(two_ranks, difference):
    for results in two_ranks[1]:
        assert f"differ in {difference}" in results[difference]["error"]


def test_pretrain_runs_a_single_process_method_on_rank_0(sample_files, tmp_path):
    options = ["-o", tmp_path / "t.h5", "--method", "doc2vec", "--epochs", 1, "--json"]
    (summary, warning), other = run_processes(
        plan_separate_launches(SCRIPT, sample_files[0], *options)
    )
    assert json.loads(summary)["method"] == load_table(tmp_path / "t.h5").method == "doc2vec"
    assert "rank 0 alone" in warning
    assert other[0] == ""


@pytest.mark.parametrize(
    ("launch", "killed_rank"), [(plan_torchrun_launch, 1), (plan_separate_launches, 0)]
)
def test_pretrain_fails_when_a_rank_is_killed(grouped_graph, tmp_path, launch, killed_rank):
    launches = launch(SCRIPT, grouped_graph, "-o", tmp_path / "t.h5", *ENDLESS_TRAINING_OPTIONS)
    with start_processes(
        launches, KG_CACHE_DIR=str(tmp_path), KG_CHECKPOINT_SECONDS="0.1"
    ) as processes:
        deadline = time.monotonic() + 120
        while not list(tmp_path.glob("checkpoints/*.safetensors")):
            assert time.monotonic() < deadline and processes[0].poll() is None
            time.sleep(0.05)
        (processes[0].children() if launch is plan_torchrun_launch else processes)[
            killed_rank
        ].kill()
        summary, message = processes[-1].communicate(timeout=30)
    assert (processes[-1].returncode, summary) == (1, "")
    assert launch is plan_torchrun_launch or message.startswith(
        "error: Rank 1 lost the connection to another rank"
    )
    assert not (tmp_path / "t.h5").exists()
