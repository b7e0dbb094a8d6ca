"""`kitaru mcp`: executions, for a coding assistant. Nothing here imports ZenML until a tool is called."""
