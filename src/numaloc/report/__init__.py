"""A result is described once, as blocks. `terminal` and `page` both draw that description."""
