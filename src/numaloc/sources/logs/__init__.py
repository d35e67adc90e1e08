"""Tracers' logs, and the other files that hold a trace."""
