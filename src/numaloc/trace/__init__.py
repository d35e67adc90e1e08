"""What a kernel did: the Trace that every source makes, its builder, and the .nloc file."""
