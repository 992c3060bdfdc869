"""``kg serve``: the queries over HTTP."""
