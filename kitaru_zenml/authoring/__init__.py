"""What a flow's author writes with."""
