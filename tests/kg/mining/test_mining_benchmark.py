from benchmarks.quality.mining import compute_precision, generate_name_forms, mine_with_tfidf
from kg.mining.corpus import Lecture


def test_compute_precision_ignores_case_number_and_duplicates():
    listed = generate_name_forms("Center of mass") | generate_name_forms("Work (physics)")
    ranked = ["centers of mass", "dx", "Center-of-mass", "banana", "work", "mass", "Work"]
    assert compute_precision(ranked, listed, top=4) == 2 / 4


def test_mine_with_tfidf_splits_phrases_at_stop_words_and_full_stops():
    book = [Lecture("", "The unit circle and the sine wave. Radians follow.")]
    assert set(mine_with_tfidf(book, 2, 2, False)) == {"unit circle", "sine wave", "radians follow"}
