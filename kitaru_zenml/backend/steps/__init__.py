"""A call as a ZenML step: published from the journal, or run by ZenML's launcher."""
