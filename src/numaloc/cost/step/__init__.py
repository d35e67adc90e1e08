"""A step of many launches: its time by kernel, what passes between them, and its live bytes."""
