"""Sweeps: the grid of points, what each one measures, and the file that keeps finished ones."""
