"""Link prediction: the candidates of a table, reranked with mined rules and paths."""
