"""What a flow is started with, and what a later worker needs to start it the same way."""
