"""The segment-aware transformer that computes a course's vector from its lectures."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence

from kg.graph import Curriculum
from kg.utils.arrays import Ints, compute_offsets

MAX_LECTURES, MAX_MODULES = 510, 65


@dataclass(frozen=True)
class Segment:
    """Consecutive lectures of a course that fit the transformer's position embeddings."""

    lectures: range
    module_positions: Ints


def split_into_segments(curriculum: Curriculum, course_count: int) -> list[list[Segment]]:
    """Split each course into the fewest segments that cover its lectures."""
    bounds = compute_offsets(
        np.bincount(curriculum.lecture_course, minlength=course_count)
    ).tolist()
    modules = np.cumsum(np.diff(curriculum.lecture_module, prepend=-1) != 0)
    courses: list[list[Segment]] = [[] for _ in range(course_count)]
    for course, segments in enumerate(courses):
        start, end = bounds[course], bounds[course + 1]
        while start < end:
            positions = modules[start : min(start + MAX_LECTURES, end)] - modules[start]
            positions = positions[positions < MAX_MODULES]
            segments.append(Segment(range(start, start + len(positions)), positions))
            start += len(positions)
    return courses


class CourseEncoder(nn.Module):
    """A transformer over a course token and the lectures, with lecture and module positions.

    Its output is a residual on the mean of the lectures, and is zero before training.
    """

    def __init__(self, dim: int, hidden_dim: int = 128, layer_count: int = 2) -> None:
        super().__init__()
        self.input_projection = nn.Linear(dim, hidden_dim)
        self.lecture_positions = nn.Embedding(MAX_LECTURES, hidden_dim)
        self.module_positions = nn.Embedding(MAX_MODULES, hidden_dim)
        self.course_token = nn.Parameter(torch.zeros(1, hidden_dim))
        layer = nn.TransformerEncoderLayer(
            hidden_dim, 4, 2 * hidden_dim, dropout=0.0, batch_first=True
        )
        self.layers = nn.TransformerEncoder(layer, layer_count, enable_nested_tensor=False)
        self.output_projection = nn.Linear(hidden_dim, dim, bias=False)
        nn.init.zeros_(self.output_projection.weight)
        nn.init.normal_(self.input_projection.weight)  # inputs have unit norm, not unit variance
        for positions in (self.lecture_positions, self.module_positions):
            nn.init.normal_(positions.weight, std=0.1)

    def forward(
        self, lectures: Tensor, courses: list[list[Segment]], course_text: Tensor
    ) -> Tensor:
        """Compute a unit vector per course. `lectures` concatenates the courses' lectures."""
        segments = [segment for course in courses for segment in course]
        if not segments:
            return normalize(course_text)
        device = lectures.device
        sizes = [len(segment.lectures) for segment in segments]
        lectures = normalize(lectures)
        positions = torch.cat([torch.arange(size, device=device) for size in sizes])
        modules = np.concatenate([segment.module_positions for segment in segments])
        tokens = (
            self.input_projection(lectures)
            + self.lecture_positions(positions)
            + self.module_positions(torch.as_tensor(modules, device=device))
        )
        summaries = self._encode_sequences(tokens.split(sizes))

        counts = torch.tensor(sizes, device=device)
        segment_courses = np.repeat(np.arange(len(courses)), [len(course) for course in courses])
        lecture_segments = torch.repeat_interleave(counts, output_size=len(lectures))
        sums = (self.output_projection(summaries) * counts[:, None] / summaries.shape[1]).index_add(
            0, lecture_segments, lectures
        )
        # The course's own title and description count as one more lecture.
        return normalize(
            course_text.index_add(0, torch.as_tensor(segment_courses, device=device), sums)
        )

    def _encode_sequences(self, sequences: tuple[Tensor, ...]) -> Tensor:
        """Return the course token's final state for each sequence, bucketing them by length."""
        buckets = np.log2([len(sequence) for sequence in sequences]).astype(int)
        order = np.argsort(buckets, kind="stable")
        states = []
        for bucket in np.unique(buckets):
            rows = [
                torch.cat([self.course_token, sequences[i]])
                for i in np.flatnonzero(buckets == bucket)
            ]
            padded = pad_sequence(rows, batch_first=True)
            lengths = torch.tensor([len(row) for row in rows], device=padded.device)
            padding = torch.arange(padded.shape[1], device=padded.device) >= lengths[:, None]
            states.append(self.layers(padded, src_key_padding_mask=padding)[:, 0])
        return torch.cat(states)[torch.as_tensor(np.argsort(order))]
