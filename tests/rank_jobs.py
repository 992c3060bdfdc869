"""Run one rank of all jobs in jobs.json. They share a launch, which is slower than any job."""

import json
import os
import sys
import warnings
from pathlib import Path

import numpy as np

from encoders import distributed
from encoders.checkpoint import Checkpoint
from encoders.distributed import get_thread_count
from encoders.engine.synchronization import synchronize_updates
from kg.errors import InputError
from pipelines.pretrain import pretrain


class KilledError(Exception):
    pass


def run_collectives(rank):
    vectors, state = np.ones((4, 2), "f"), np.ones((4, 3), "f")
    with synchronize_updates(vectors, state):
        vectors[0] += [2, 0]  # equal updates
        vectors[1, rank] += 2  # orthogonal updates
        vectors[2] += 3 * rank  # one rank's update
        state[:3] += 4
    parts = distributed.all_gather_arrays(np.full((2 * rank, 3 * rank), 0.5, "f"))
    return {
        "vectors": vectors.tolist(),
        "state": state.tolist(),
        "gathered": [part.tolist() for part in parts],
        "threads": get_thread_count(),
    }


def run_job(directory, name, options, stop_after=None):
    step_count, save_if_due = 0, Checkpoint.save_if_due

    def count_steps(*arguments):
        nonlocal step_count
        step_count += 1
        if step_count == stop_after:
            save_if_due(*arguments)
            raise KilledError

    Checkpoint.save_if_due = count_steps
    try:
        table = pretrain(output=directory / f"{name}.h5", **options)
        return {"steps": step_count, "vectors": table.vectors.tolist()}
    except (InputError, KilledError) as error:
        return {"steps": step_count, "error": str(error)}
    finally:
        Checkpoint.save_if_due = save_if_due


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    with distributed.joined("cpu"):
        rank = distributed.get_rank()
        directory = Path(sys.argv[1]) / str(rank)  # simulates a separate machine
        os.environ |= {"KG_CACHE_DIR": str(directory), "KG_CHECKPOINT_SECONDS": "0"}
        results = {"collectives": run_collectives(rank)}
        os.environ["OMP_NUM_THREADS"] = "1"
        for name, job in json.loads((directory / "jobs.json").read_text()).items():
            results[name] = run_job(directory, name, job, job.pop("stop_after", None))
        (directory / "results.json").write_text(json.dumps(results))
