"""The MQTT gateway, which publishes results and the daemon's status, and answers requests."""

from __future__ import annotations

import asyncio
import json
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import quote

import msgpack

from lineament.errors import LineamentError
from lineament_daemon.config.gateways import MqttConfig
from lineament_daemon.control.requests import Request
from lineament_daemon.gateways.api import GatewayApi
from lineament_daemon.gateways.broker import Broker
from lineament_daemon.gateways.offers import offered_message
from lineament_daemon.pipeline.answers import Answer, error_message
from lineament_daemon.pipeline.observers import AnswerObservers
from lineament_daemon.protocol import HEARTBEAT_S, VERSION, Map
from lineament_daemon.reports import Report

MAX_REQUEST_BYTES = 1 << 20  # A larger request is refused.
MAX_PENDING_REQUESTS = 64  # This leaves most of the daemon's own limit to its other clients.


class _Gateway:
    """Translates between the daemon and the MQTT topics under the configured prefix."""

    def __init__(self, api: GatewayApi, config: MqttConfig) -> None:
        self._api = api
        self._config = config
        self._status_topic = f"{config.prefix}/status"
        self._status = Map()
        self._missed: Counter[str] = Counter()  # Each camera's next result counts this many further frames as dropped.
        self.pending: set[asyncio.Task[None]] = set()
        will = self._status_topic, self._encode({"v": VERSION, "online": False, "healthy": False})
        requests = f"{config.prefix}/request" if config.requests else None
        self.broker = Broker(config, will, requests, self._on_connection_change, self._on_request)

    async def publish_status_periodically(self) -> None:
        """Keep the retained status message up to date, until cancelled."""
        while True:
            await asyncio.sleep(HEARTBEAT_S)
            self._update_status()

    def _on_connection_change(self) -> None:
        self._status = {}  # A broker that has restarted has lost the retained status.
        self._update_status()

    def _update_status(self) -> None:
        """Report a problem with the broker as a fault. Otherwise, publish the status if it has changed."""
        health = self._api.health
        problem = self.broker.problem or (self.broker.congested and "does not keep up")
        if problem:
            health.faults["mqtt"] = f"the MQTT broker at {self._config.broker} {problem}"
            return
        health.faults.pop("mqtt", None)
        heartbeat = health.heartbeat()
        status = {"online": True} | {key: heartbeat[key] for key in ("v", "healthy", "problems", "cameras")}
        if status != self._status and self.broker.publish(self._status_topic, self._encode(status), retain=True):
            self._status = status

    def publish_result(self, answer: Answer) -> None:
        """Publish a frame's result with the offered parts. If that is impossible, count the frame as dropped."""
        camera = answer.message["camera"]
        message = answer.message
        dropped = message["dropped"] + self._missed.pop(camera, 0)
        if not (self.broker.problem or self.broker.congested):
            if answer.result and (error := self._api.frozen_error(camera)):
                message = error_message(answer.frame, error, message["method"], dropped)
            elif answer.result:
                message = offered_message(message, answer.result, self._config.all_parts)
            if self._publish(f"result/{quote(camera, safe='')}", message | {"dropped": dropped}):
                return
        self._missed[camera] = dropped + 1

    def _on_request(self, payload: bytes) -> None:
        """Start answering a request in a task of its own."""
        task = asyncio.create_task(self._answer(payload, len(self.pending) >= MAX_PENDING_REQUESTS))
        self.pending.add(task)
        task.add_done_callback(self.pending.discard)

    async def _answer(self, payload: bytes, overloaded: bool) -> None:
        """Publish the reply to one request. With `overloaded`, the request is refused."""
        echo: Map = {}
        try:
            fields = self._decode(payload)
            if not isinstance(fields.get("id"), int | str):
                raise LineamentError("a request needs an id, a whole number or a text, as all replies share one topic")
            echo = {"id": fields["id"]}
            if overloaded:
                raise LineamentError(f"{MAX_PENDING_REQUESTS} requests are under way already")
            all_parts = Request(fields).flag("all_parts") if "all_parts" in fields else self._config.all_parts
            reply = await self._api.ask(fields)
            if reply["ok"] and (message := reply.get("result")):
                reply["result"] = offered_message(message, Report.from_map(message), all_parts)
        except LineamentError as error:
            reply = {"ok": False, **echo, "error": str(error)}
        self._publish("reply", reply)

    def _publish(self, topic: str, message: Map) -> bool:
        """Publish a message with its time of sending under the prefix, and return whether it was queued."""
        stamped = message | {"sent_ns": time.time_ns()}
        return self.broker.publish(f"{self._config.prefix}/{topic}", self._encode(stamped))

    def _encode(self, message: Map) -> bytes:
        if self._config.format == "msgpack":
            return msgpack.packb(message, unicode_errors="replace")
        return json.dumps(message, separators=(",", ":")).encode()

    def _decode(self, payload: bytes) -> Map:
        """Return a request's fields, or raise LineamentError if it is too large or is not a map."""
        if len(payload) > MAX_REQUEST_BYTES:
            raise LineamentError(f"a request may hold at most {MAX_REQUEST_BYTES >> 20} MB")
        try:
            fields = msgpack.unpackb(payload) if self._config.format == "msgpack" else json.loads(payload)
        except (ValueError, TypeError, RecursionError):
            fields = None
        if not isinstance(fields, dict):
            raise LineamentError(f"a request must be one {self._config.format} map, with an op and an id")
        return fields


@asynccontextmanager
async def mqtt_gateway(api: GatewayApi, observers: AnswerObservers, config: MqttConfig) -> AsyncIterator[None]:
    """Run the MQTT gateway while the context is open. The daemon starts and searches even without a broker."""
    gateway = _Gateway(api, config)
    loop = asyncio.get_running_loop()

    def forward_to_loop(answer: Answer) -> None:
        if config.results:
            loop.call_soon_threadsafe(gateway.publish_result, answer)

    gateway.broker.open()
    status = asyncio.create_task(gateway.publish_status_periodically())
    try:
        with observers.registered(forward_to_loop):
            yield
    finally:
        for task in (status, *gateway.pending):
            task.cancel()
        await gateway.broker.close()
