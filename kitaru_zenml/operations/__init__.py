"""What can be done to an execution, written once for every surface."""
