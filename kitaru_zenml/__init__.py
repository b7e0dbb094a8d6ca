"""The implementation of Kitaru. Programs import `kitaru`."""
