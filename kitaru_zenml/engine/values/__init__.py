"""How results, arguments and exceptions are stored."""
