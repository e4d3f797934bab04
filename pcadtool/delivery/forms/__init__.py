"""Objects that are made only for an archive, from the files of a stored result."""
