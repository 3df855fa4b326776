"""Tests of the page in a real browser. As a package, they share one daemon and one browser."""
