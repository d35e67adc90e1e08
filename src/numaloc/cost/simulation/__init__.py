"""Runs a trace on a machine, under a plan, in the C++ simulator."""
