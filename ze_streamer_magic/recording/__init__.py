"""What was measured, as plain data, and the files that hold it."""
