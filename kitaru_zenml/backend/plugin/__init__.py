"""What ZenML loads of ours: the integration, the step operator and the materializer."""
