"""The sections of `report.html`. `page.py` has their order."""
