"""Results for people to look at: terminal tables, plots, HTML."""
