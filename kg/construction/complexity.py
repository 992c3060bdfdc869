"""A concept's complexity level: equations 7 and 8 of the MOOCRep paper."""

import numpy as np
from scipy import sparse

from kg.utils.arrays import Floats, Ints


def compute_concept_complexity(tags: sparse.csr_array, lecture_course: Ints) -> Floats:
    """Average lecture coverage and survival time over the courses that teach each concept.

    `tags` has shape (lectures, concepts). The result is float32 of shape (concepts,): high for a
    basic concept, and NaN for one that no lecture is tagged with.
    """
    concept_count = tags.shape[1]
    by_concept = tags.tocsc().sorted_indices()
    lectures = by_concept.indices
    concepts = np.repeat(np.arange(concept_count), np.diff(by_concept.indptr))
    courses = lecture_course[lectures]

    # Lectures are grouped by course, so each (concept, course) is one run.
    is_run_start = (np.diff(concepts, prepend=-1) != 0) | (np.diff(courses, prepend=-1) != 0)
    run_starts = np.flatnonzero(is_run_start)
    coverage = np.diff(run_starts, append=len(lectures))
    survival = lectures[run_starts + coverage - 1] - lectures[run_starts] + 1
    levels = (coverage + survival) / 2 / np.bincount(lecture_course)[courses[run_starts]]

    totals = np.bincount(concepts[run_starts], levels, concept_count)
    with np.errstate(invalid="ignore"):
        return (totals / np.bincount(concepts[run_starts], minlength=concept_count)).astype(
            np.float32
        )
