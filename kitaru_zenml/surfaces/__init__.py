"""The ways in. Each parses a request, calls one operation and renders the result."""
