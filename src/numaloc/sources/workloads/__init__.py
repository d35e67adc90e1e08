"""Kernels described in a few lines of Python: the toolkit, and the workloads built with it."""
