"""The steps of `target_curves.read_limit`: a file's layout, the words in it, its entries, and their lines."""
