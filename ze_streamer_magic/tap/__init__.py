"""The one native library."""
