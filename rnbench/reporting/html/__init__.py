"""`report.html`: one file that works offline. Importing its modules loads matplotlib."""
