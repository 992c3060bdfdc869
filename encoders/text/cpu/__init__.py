"""Int8 BERT inference on ONNX Runtime, without torch or transformers."""
