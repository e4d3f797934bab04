"""One case from input to result: the only code that joins readers, methods and writers."""
