"""What non-maximum suppression measures of a winner's neighbours."""

import cv2
import numpy as np

from lineament import SearchOptions
from lineament.learn.learn import learn
from lineament.recogniser import Recogniser


def test_a_textured_region_does_not_excuse_the_missing_outline_of_a_silhouette_in_it():
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(400, 400)), (0, 0), 6)
    board = (150 + 50 * np.tanh(40 * noise)).astype(np.uint8)
    bracket = np.full((110, 110), 200, np.uint8)
    bracket[15:95, 15:45] = bracket[65:95, 15:95] = 30
    frame = np.pad(board, 40, constant_values=150)
    frame[180:290, 180:290] = bracket
    frame[180:215, 180:240] = 110
    recogniser = Recogniser([learn("board", board), learn("bracket", bracket)])
    search = recogniser.start_search(frame, SearchOptions())
    assert {part.model for part in recogniser.run(search).detections} == {"board", "bracket"}
    (silhouette,) = search.accepted.hypotheses[search.accepted.hypotheses["textured"] == 0]
    assert silhouette["missing"] > 0.1
    assert silhouette["covered_share"] == silhouette["near_parts"] == 0
