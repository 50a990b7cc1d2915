"""The streaming analyzer, batches of files, and tables."""
