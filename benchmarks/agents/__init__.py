"""What an adapter costs, against its bare framework."""
