"""The experiments of the two theses, and the measurements behind docs/figures.md."""
