"""Link prediction: TransE and related models, on the edge engine."""
