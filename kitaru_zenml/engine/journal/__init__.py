"""One execution's append-only record, and who may write to it."""
