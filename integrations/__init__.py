"""Adapters that make the agents of other frameworks durable. Installed as `kitaru.adapters`."""
