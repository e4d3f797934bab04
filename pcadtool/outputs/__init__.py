"""Writers. Each turns findings into the bytes of a file; none knows a method."""
