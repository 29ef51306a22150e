"""What runs inside a traced program."""
