"""What a production line makes of the detections.

`arrangement` applies a job's `anchors`, `zones`, `slots`, `empty_scene` and clearance to one frame. `part_queue`
follows parts over many frames, with the `encoder` and the `belt`. All of them measure on the `work_plane`.
"""
