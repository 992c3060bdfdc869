"""``kg prerequisites`` and ``kg path``: the prerequisite DAG and queries on it."""
