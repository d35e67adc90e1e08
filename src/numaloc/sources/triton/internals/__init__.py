"""All use of Triton's private API. No other module imports Triton."""
