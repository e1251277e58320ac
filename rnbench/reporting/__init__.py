"""Results for people: the terminal, the HTML page and W&B."""
