"""Starts executions, and runs the worker that joins the engine to ZenML."""
