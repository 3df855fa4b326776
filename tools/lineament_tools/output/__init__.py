"""The pictures and reports that commands write."""
