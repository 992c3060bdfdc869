"""The torch back end, for GPUs and as the kernel's reference."""
