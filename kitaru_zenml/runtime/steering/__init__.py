"""Starting, answering, resuming, cancelling and deleting an execution, and reading what it gave."""
