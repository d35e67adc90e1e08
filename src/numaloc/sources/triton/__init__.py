"""Traces of Triton kernels, made by compiling each launch and evaluating its addresses."""
