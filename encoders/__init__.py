"""Models. They take arrays and graphs, and neither read users' files nor print."""
