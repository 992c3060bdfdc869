"""Jobs that join data and models, and the command line that calls them."""
