"""Address models of the kernels behind torch's operators. They need no torch."""
