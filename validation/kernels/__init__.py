"""Kernels with the structure of the measured ones."""
