"""An execution as a ZenML run: creating, finding, submitting and deleting it."""
