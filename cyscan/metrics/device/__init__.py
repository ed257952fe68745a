"""The phi model on a GPU, in plain PyTorch. It runs on a CPU too, where it is tested against the Numba kernels."""
