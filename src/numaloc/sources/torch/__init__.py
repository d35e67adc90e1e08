"""The stand-in GPU that PyTorch sees during a capture."""
