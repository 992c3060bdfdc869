"""Training curves as TensorBoard event files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kg.errors import InputError
from kg.io.atomic import translate_write_errors
from kg.io.files import PathLike
from kg.training_history import EpochCallback, EpochRecord


@contextmanager
def open_tensorboard_log(directory: PathLike) -> Iterator[EpochCallback]:
    """Yield a callback that appends each epoch to a new event file in `directory`."""
    from tensorboardX import SummaryWriter

    path = Path(directory).resolve()  # the writer would treat a prefix such as s3: as a service
    if path.exists() and not path.is_dir():
        raise InputError(f"{directory}: tensorboard must be a directory, got a file.")
    with translate_write_errors(path):
        writer = SummaryWriter(str(path), flush_secs=1)

    def write_record(record: EpochRecord) -> None:
        tag = "loss/fine_tuning" if record.is_fine_tuning else "loss/training"
        writer.add_scalar(tag, record.loss, record.epoch)
        if record.valid_mrr is not None:
            writer.add_scalar("mrr/valid", record.valid_mrr, record.epoch)

    with writer:
        yield write_record
