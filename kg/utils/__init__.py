"""General algorithms and helpers with no knowledge of courses."""
