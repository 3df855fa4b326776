"""The MQTT gateway: results and status out, requests in."""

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

MAX_REQUEST_BYTES = 1 << 20
MAX_UNDER_WAY = 64  # leaves most of the daemon's own limit to its other clients


class _Gateway:
    def __init__(self, desk: GatewayApi, config: MqttConfig) -> None:
        self._desk, self._config = desk, config
        self._status_topic, self._status = f"{config.prefix}/status", Map()
        self._missed: Counter[str] = Counter()  # by camera: frames that the next result must count as dropped
        self.under_way: set[asyncio.Task[None]] = set()
        will = self._status_topic, self._encoded({"v": VERSION, "online": False, "healthy": False})
        requests = f"{config.prefix}/request" if config.requests else None
        self.broker = Broker(config, will, requests, self._connection_changed, self._take_request)

    async def keep_status(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_S)
            self._update_status()

    def _connection_changed(self) -> None:
        self._status = {}  # a broker that has restarted has forgotten it
        self._update_status()

    def _update_status(self) -> None:
        health, trouble = self._desk.health, self.broker.trouble or (self.broker.congested and "does not keep up")
        if trouble:
            health.faults["mqtt"] = f"the MQTT broker at {self._config.broker} {trouble}"
            return
        health.faults.pop("mqtt", None)
        heartbeat = health.heartbeat()
        status = {"online": True} | {key: heartbeat[key] for key in ("v", "healthy", "problems", "cameras")}
        if status != self._status and self.broker.publish(self._status_topic, self._encoded(status), retain=True):
            self._status = status

    def publish_result(self, answer: Answer) -> None:
        camera, message = answer.message["camera"], answer.message
        dropped = message["dropped"] + self._missed.pop(camera, 0)
        if not (self.broker.trouble or self.broker.congested):
            if answer.result and (error := self._desk.frozen(camera)):
                message = error_message(answer.frame, error, message["method"], dropped)
            elif answer.result:
                message = offered_message(message, answer.result, self._config.all_parts)
            if self._publish(f"result/{quote(camera, safe='')}", message | {"dropped": dropped}):
                return
        self._missed[camera] = dropped + 1

    def _take_request(self, payload: bytes) -> None:
        task = asyncio.create_task(self._answer(payload, len(self.under_way) >= MAX_UNDER_WAY))
        self.under_way.add(task)
        task.add_done_callback(self.under_way.discard)

    async def _answer(self, payload: bytes, crowded: bool) -> None:
        echo: Map = {}
        try:
            fields = self._decoded(payload)
            if not isinstance(fields.get("id"), int | str):
                raise LineamentError("a request needs an id, a whole number or a text, as all replies share one topic")
            echo = {"id": fields["id"]}
            if crowded:
                raise LineamentError(f"{MAX_UNDER_WAY} requests are under way already")
            all_parts = Request(fields).flag("all_parts") if "all_parts" in fields else self._config.all_parts
            reply = await self._desk.ask(fields)
            if reply["ok"] and (message := reply.get("result")):
                reply["result"] = offered_message(message, Report.from_map(message), all_parts)
        except LineamentError as error:
            reply = {"ok": False, **echo, "error": str(error)}
        self._publish("reply", reply)

    def _publish(self, topic: str, message: Map) -> bool:
        stamped = message | {"sent_ns": time.time_ns()}
        return self.broker.publish(f"{self._config.prefix}/{topic}", self._encoded(stamped))

    def _encoded(self, message: Map) -> bytes:
        if self._config.format == "msgpack":
            return msgpack.packb(message, unicode_errors="replace")
        return json.dumps(message, separators=(",", ":")).encode()

    def _decoded(self, payload: bytes) -> Map:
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
async def mqtt_gateway(desk: GatewayApi, observers: AnswerObservers, config: MqttConfig) -> AsyncIterator[None]:
    """The daemon starts, and searches, whether or not the broker is there."""
    gateway, loop = _Gateway(desk, config), asyncio.get_running_loop()

    def hand_on(answer: Answer) -> None:
        if config.results:
            loop.call_soon_threadsafe(gateway.publish_result, answer)

    gateway.broker.open()
    status = asyncio.create_task(gateway.keep_status())
    try:
        with observers.registered(hand_on):
            yield
    finally:
        for task in (status, *gateway.under_way):
            task.cancel()
        await gateway.broker.close()
