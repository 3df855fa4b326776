"""Prometheus metrics. They are read from the cameras' statistics at each scrape, so they add no time to a frame."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    InfoMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from lineament_daemon.monitoring.health import Health
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.pipeline.camera_statistics import LATENCY_BUCKETS_S, State
from lineament_daemon.pipeline.cameras import Cameras, CameraState

# Each of these attributes of CameraStatistics is exported as a counter with this name and description.
_COUNTERS = {
    "received": ("lineament_frames_received", "Frames that arrived."),
    "answered": ("lineament_results", "Results published, errors included."),
    "dropped": ("lineament_frames_dropped", "Frames skipped for a newer one."),
    "errors": ("lineament_errors", "Frames answered with an error."),
    "detections": ("lineament_detections", "Detections reported, in all frames."),
}


class _PipelineCollector(Collector):
    """Collects the daemon's and the cameras' metrics for one scrape."""

    def __init__(self, setup: ActiveSetup, cameras: Cameras, health: Health) -> None:
        self._setup = setup
        self._cameras = cameras
        self._health = health

    def collect(self) -> Iterator[Metric]:
        cameras = self._cameras.all()
        refused = self._health.refused_messages()
        yield InfoMetricFamily("lineament", "The running release.", {"version": self._health.version})
        yield GaugeMetricFamily("lineament_healthy", "1 when status lists no problem.", not self._health.problems())
        yield GaugeMetricFamily("lineament_models", "Models in memory.", len(self._setup.library.snapshot.names))
        yield CounterMetricFamily("lineament_messages_refused", "Messages that belong to no camera.", refused)
        for attribute, (name, description) in _COUNTERS.items():
            counter = CounterMetricFamily(name, description, labels=["camera"])
            for camera in cameras:
                counter.add_metric([camera.name], getattr(camera.statistics, attribute))
            yield counter

        states = GaugeMetricFamily("lineament_camera_state", "1 for the present state.", labels=["camera", "state"])
        stages = CounterMetricFamily("lineament_stage_seconds", "Time in each stage.", labels=["camera", "stage"])
        latency = HistogramMetricFamily("lineament_latency_seconds", "From arrival to result.", labels=["camera"])
        bounds = [*map(str, LATENCY_BUCKETS_S), "+Inf"]
        for camera in cameras:
            statistics = camera.statistics
            current_state = camera.state
            for state in get_args(State):
                states.add_metric([camera.name, state], state == current_state)
            for stage, seconds in statistics.stage_sums_s.copy().items():
                stages.add_metric([camera.name, stage], seconds)
            buckets = list(zip(bounds, accumulate(statistics.latency_counts), strict=True))
            latency.add_metric([camera.name], buckets, statistics.latency_sum_s)
        yield from (states, stages, latency, *_line_metrics(cameras))


def _line_metrics(cameras: list[CameraState]) -> Iterator[Metric]:
    """Yield each camera's recipe and its counters of parts and triggers."""
    recipes = GaugeMetricFamily("lineament_recipe", "1 for the active recipe.", labels=["camera", "recipe"])
    parts = CounterMetricFamily("lineament_parts", "Physical parts.", labels=["camera", "model", "verdict"])
    triggers = CounterMetricFamily("lineament_verdicts", "Verdicts of triggers.", labels=["camera", "verdict"])
    outcomes = CounterMetricFamily("lineament_queue_parts", "Parts that left the queue.", labels=["camera", "outcome"])
    waiting = GaugeMetricFamily("lineament_queue_waiting", "Parts that a robot can take.", labels=["camera"])
    for camera in cameras:
        report = camera.line.report()
        counters = report["counters"]
        if report["recipe"]:
            recipes.add_metric([camera.name, report["recipe"]], 1)
        for model, verdicts in counters["parts"].items():
            for verdict, count in verdicts.items():
                parts.add_metric([camera.name, model, verdict], count)
        for verdict, count in counters["triggers"].items():
            triggers.add_metric([camera.name, verdict], count)
        waiting.add_metric([camera.name], counters["queue"].pop("waiting"))
        del counters["queue"]["in_view"]
        for outcome, count in counters["queue"].items():
            outcomes.add_metric([camera.name, outcome], count)
    yield from (recipes, parts, triggers, outcomes, waiting)


def metrics_registry(setup: ActiveSetup, cameras: Cameras, health: Health) -> CollectorRegistry:
    """Return a registry with the daemon's metrics and the standard process metrics."""
    registry = CollectorRegistry()
    registry.register(_PipelineCollector(setup, cameras, health))
    ProcessCollector(registry=registry)
    return registry
