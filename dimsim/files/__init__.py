"""Files as people really save them, and output that appears whole or not at all."""
