"""Scores the simulator against published measurements of real chips."""
