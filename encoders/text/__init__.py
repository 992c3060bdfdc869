"""Text vectors from a BERT-family model."""
