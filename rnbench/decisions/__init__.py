"""Answers design questions with a fitted model: `whatif`, `suggest` and `paths`."""
