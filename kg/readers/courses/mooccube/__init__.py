"""The reader of MOOCCube and MOOCCubeX releases."""
