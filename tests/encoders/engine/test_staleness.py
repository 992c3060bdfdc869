from hypothesis import given
from hypothesis import strategies as st

from encoders.engine.config import Comparator, Loss, Operator, TrainerConfig
from encoders.engine.cpu.staleness import plan_thread_stages


def create_config(chunk_size, operator=Operator.MULTIPLY_COMPLEX):
    return TrainerConfig(operator, Comparator.DOT, Loss.SOFTMAX, 0.1, 8, 8, chunk_size)


def test_plan_thread_stages_starts_many_threads_with_few_pending_edges():
    # 1,024 edges are 8 chunks. That lasts for 64 x 8 chunks, twice, and then doubles.
    assert list(
        plan_thread_stages(create_config(128), core_count=16, trained_count=0, chunk_count=5000)
    ) == [
        (slice(0, 512), 8, 1),
        (slice(512, 1024), 8, 1),
        (slice(1024, 2048), 16, 1),
        (slice(2048, 4096), 16, 2),
        (slice(4096, 5000), 16, 4),
    ]


def test_plan_thread_stages_does_not_limit_two_threads_or_the_identity_operator():
    assert list(plan_thread_stages(create_config(128), 2, 0, 5000)) == [(slice(0, 5000), 2, 4)]
    assert list(plan_thread_stages(create_config(128, Operator.IDENTITY), 200, 0, 5000)) == [
        (slice(0, 5000), 200, 4)
    ]


@given(
    st.sampled_from([64, 128, 192, 512]),
    st.integers(1, 256),
    st.integers(0, 20_000),
    st.integers(1, 20_000),
)
def test_plan_thread_stages_covers_each_chunk_once_and_bounds_pending_edges(
    chunk_size, core_count, trained_count, chunk_count
):
    stages = list(
        plan_thread_stages(create_config(chunk_size), core_count, trained_count, chunk_count)
    )
    assert [n for stage in stages for n in range(chunk_count)[stage.chunks]] == list(
        range(chunk_count)
    )
    for chunks, thread_count, chunks_per_step in stages:
        assert 1 <= thread_count <= min(core_count, chunks.stop - chunks.start)
        assert 0 < thread_count * chunks_per_step * chunk_size <= 8192
