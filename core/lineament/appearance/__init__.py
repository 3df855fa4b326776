"""Recognising parts by their appearance, for those whose edges do not repeat from one picture to the next."""
