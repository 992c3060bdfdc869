"""Next-lecture models and their baselines."""
