"""Journals, cached results and materialized values in an artifact store."""
