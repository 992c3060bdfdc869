"""Training with the torchbiggraph package, and its file formats."""
