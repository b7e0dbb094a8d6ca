"""One module a peer. Each defines `run` and `verify`, and hands them to `measure`."""
