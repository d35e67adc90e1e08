"""Ways to get a Trace."""
