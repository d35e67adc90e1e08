"""Time and memory: simulation, roofline, misses and diagnosis."""
