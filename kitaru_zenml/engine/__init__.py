"""Durable execution itself: the journal, values, call identity and replay. It knows nothing of ZenML."""
