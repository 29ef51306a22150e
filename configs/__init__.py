"""Machine presets and what-if examples, installed with the package."""
