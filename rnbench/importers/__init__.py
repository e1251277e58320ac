"""From measurement files to a dataset."""
