"""The ontology's part in the models: matching by meaning, and features of concept pairs."""
