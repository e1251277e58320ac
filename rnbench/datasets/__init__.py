"""The built-in sources of data."""
