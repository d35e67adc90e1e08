"""The built-in workloads, one file each. Instruction mixes are Triton 3.6's, for gfx942."""
