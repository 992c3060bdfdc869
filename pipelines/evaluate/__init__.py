"""``kg evaluate``: embedding tables and baselines, scored on the same folds."""
