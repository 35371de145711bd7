"""Ways to show or export an analysis, which know no vendor."""
