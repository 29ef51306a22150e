"""A module per command, found by name. Each defines `command`, or `app` for a group."""
