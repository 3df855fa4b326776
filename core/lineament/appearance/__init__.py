"""Recognising parts by their appearance, for those whose edges do not repeat from one picture to the next.

`objects` finds the objects, and `matcher` selects models for each and aligns them by the `comparison` network.
`measuring` refines each pose by its edges, and adds the `similarity` of outline, marks, texture, fill and hue.
`scorer` ranks each object's rivals and gives the confidence of the best, and `decision` names the winners.
"""
