"""A trace and a machine become a plan; an engine runs the plan."""
