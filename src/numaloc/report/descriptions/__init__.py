"""A module for each result, which lays it out as a `Report` of blocks."""
