"""What the verifier measures of a hypothesis. Each measurement is a field of its record, and an input of the scorer.

A model point is *matched* when an edge lies at its position. A *relative intensity* is 0 for a silhouette's material
and 1 for its background. A measurement that does not apply is 0. After any change, the scorer must be fitted again.
"""

_MODEL = (
    "textured",  # This is 1 for a textured model.
    "inspected",  # This is 1 for a model with a tolerance.
    "any_polarity",  # This is 1 when light and dark may be swapped.
    "thick",  # This is 1 when side walls are expected.
    "radius",  # This is the model's radius in pixels of the work level.
    "pixel_size",  # A pixel of the work level is this many pixels of the frame wide.
    "outline_length",  # This is the length of the model's outline in pixels of the work level.
    "primitives",  # The outline has about this many separate lines and arcs.
    "near_symmetries",  # The model nearly matches itself in this many other poses.
    "scale_range",  # This is the width of the allowed range of scales.
    "scale_deviation",  # The scale is this far from the middle of that range, where 1 is at its end.
)
_FRAME = (
    "chance_evidence",  # A chance match may reach this evidence, given the number of models and the frame's clutter.
    "clutter",  # This is the frame's edge density minus 1, so it is 0 for a usual frame.
)
_EDGES = (
    "visible",  # This share of the outline is matched.
    "missing",  # This share of the outline is in the frame and unmatched.
    "outside",  # This share of the outline is out of the frame.
    "score",  # This is the mean support of the points, from 0 to 1.
    "rms_residual",  # This is the RMS residual of the matched points, in pixels of the work level.
    "mean_offset",  # The outline is thinner or fatter all round by this, in pixels of the work level.
    "reversed_share",  # This share of the matched edges has the opposite sign to the taught one.
    "exact_share",  # This share of the matched information has almost no residual.
    "information",  # This is the sum of the points' information, weighted by their support.
    "evidence_ratio",  # This is the evidence of the edges, divided by `chance_evidence`.
    "missing_ends",  # This share of a slender model's ends is unmatched.
    "gaps",  # The outline has this many unmatched runs of two points or more.
    "longest_gap",  # The longest unmatched run has this many pixels.
    "longest_match",  # The longest matched run is this share of the outline.
    "edge_strength",  # This is the mean gradient of the matched edges, in grey levels per pixel of the work level.
    "refitted",  # This is 1 when the edge network located the edges.
)
_INTENSITIES = (
    "contrast",  # The background and the material differ by this many grey levels.
    "sharpness",  # This is `edge_strength` divided by `contrast`.
    "material_variation",  # The material's intensity varies by this share of the contrast.
    "background_variation",  # The background's intensity varies by this share of the contrast.
    "prevailing_background",  # This is the relative intensity of the frame's prevailing grey level.
    "border_share",  # This share of the frame's border has the material's intensity, as it would if this were a hole.
    "rim_share",  # This share of the outline shows as a rim of side wall and shadow.
    "foreign_share",  # This share of the outline matches only edges of other objects.
)
_MISSING_OUTLINE = (
    "absent",  # This many pixels of outline have background on both sides, and do not fade into glare.
    "longest_absent",  # The longest run with background on both sides has this many pixels.
    "exposed",  # This share of the outline is unmatched and lies on background.
    "merged",  # This many pixels of the outer outline have material on both sides.
    "joined",  # This share of the outline is merged, with thin joints and single points counted too.
    "far_joined",  # Beyond this share of the joined outline, the material goes on as far as a neighbour's would.
    "joint_difference",  # The joined material's intensity differs from the part's by this share of the contrast.
    "filled",  # This many pixels of the holes' outlines have material on both sides.
    "shrunk",  # This many pixels of the holes' outlines lie in material, with the hole itself further in.
    "blended",  # This share of the outline is unmatched and lies in exactly the material's intensity.
    "occluded",  # This share of the outline is unmatched and lies in another object's intensity.
    "in_glare",  # This share of the outline is unmatched and has a relative intensity well above 1.
    "misplaced",  # This share of the outline has an edge that is near, but out of place.
    "similar_neighbours",  # This share of the outline borders something like the material.
    "fine_absent",  # At full resolution, this many pixels of outline have background on both sides.
    "fine_merged",  # At full resolution, this many pixels of outline have material on both sides.
    "fine_shifted",  # At full resolution, this share of the outline lies beside its edge.
)
_REGIONS = (
    "hole",  # This is the relative intensity of the clearest sharp-edged hole that the model lacks.
    "hole_area",  # Such holes cover this many square pixels.
    "interior_background",  # This share of the model's material shows the background's intensity.
    "interior_foreign",  # This share of the model's material shows another intensity than its own.
)
_TEXTURE = (
    "correlation",  # A textured model's thumbnail correlates this well with the frame.
    "trimmed_correlation",  # This is the correlation without the third that fits worst.
    "missing_texture",  # This share of the thumbnail's gradients lies where the frame is flat.
    "extra_texture",  # This share of the frame's gradients lies where the thumbnail is flat.
    "thumbnail_cells",  # The thumbnail's longer side has this many cells. Any blob resembles a small one.
)
# Non-maximum suppression measures these for its winners, which are then scored once more.
NEIGHBOUR_MEASUREMENTS = (
    "neighbours_known",  # This is 1 once the next four measurements have been made.
    "shared_share",  # Better hypotheses own this share of the matched edges.
    "covered_share",  # This share of the unmatched outline borders or lies in another winner, weighted by its score.
    "surely_covered_share",  # This is the same share, weighted by that winner's probability.
    "near_parts",  # This is the summed probability of the other winners within reach.
)
MEASUREMENTS = (
    *_MODEL,
    *_FRAME,
    *_EDGES,
    *_INTENSITIES,
    *_MISSING_OUTLINE,
    *_REGIONS,
    *_TEXTURE,
    *NEIGHBOUR_MEASUREMENTS,
)
