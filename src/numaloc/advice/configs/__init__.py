"""Which autotune configuration to take: all of them ranked, or the best few picked cheaply."""
