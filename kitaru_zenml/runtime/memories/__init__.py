"""Memory: its scopes, its versions, and what a replay takes over."""
