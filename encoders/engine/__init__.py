"""The edge-training engine: a fused CPU kernel and its plain torch counterpart."""
