"""The connection to an MQTT broker. paho keeps it on a thread of its own, and makes it anew whenever it is lost."""

from __future__ import annotations

import asyncio
import socket
import ssl
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from lineament.errors import LineamentError
from lineament_daemon.config.addresses import host_and_port
from lineament_daemon.config.gateways import MqttConfig
from lineament_daemon.gateways.api import PACE_S

KEEPALIVE_S = 5  # the broker publishes the will after one and a half of these
MAX_UNSENT = 256  # messages that wait for a slow broker
_RETRY_S = (1, 2)  # the first pause between attempts, and the longest
_GOODBYE_S = 0.3


def _tls_context(config: MqttConfig) -> ssl.SSLContext:
    file = config.ca
    try:
        context = ssl.create_default_context(cafile=file)
        if file := config.certificate:
            context.load_cert_chain(file, password="")  # or a locked key would ask at the terminal
    except OSError as error:
        raise LineamentError(f"gateways.mqtt cannot use {file}: {error.strerror}") from None
    return context


class Broker:
    """Belongs to the event loop. Nothing is kept for a later connection, since it would be stale by then.

    `on_change` is called when `trouble` has changed, and `on_request` with each payload at the topic `requests`.
    """

    def __init__(
        self,
        config: MqttConfig,
        will: tuple[str, bytes],
        requests: str | None,
        on_change: Callable[[], None],
        on_request: Callable[[bytes], None],
    ) -> None:
        self.trouble: str | None = "is not reached yet"
        self._config, self._will, self._requests = config, will, requests
        self._on_change, self._on_request = on_change, on_request
        self._loop = asyncio.get_running_loop()
        self._unsent: deque[MQTTMessageInfo] = deque()
        self._refusal: str | None = None  # of paho's thread
        # With the same id after a restart, the broker ends the old session first, so its will cannot come later.
        client_id = config.client_id or f"{config.prefix}@{socket.gethostname()}".replace("/", ".")
        self._client = client = Client(CallbackAPIVersion.VERSION2, client_id, clean_session=True)
        client.username_pw_set(config.username, config.password)
        if config.tls:
            client.tls_set_context(_tls_context(config))
        client.will_set(*will, qos=1, retain=True)
        client.reconnect_delay_set(*_RETRY_S)
        client.on_socket_open, client.on_connect, client.on_subscribe = self._opened, self._accepted, self._subscribed
        client.on_connect_fail, client.on_disconnect, client.on_message = self._unreached, self._lost, self._received

    def open(self) -> None:
        self._client.connect_async(*host_and_port(self._config.broker), keepalive=KEEPALIVE_S)
        self._client.loop_start()

    async def close(self) -> None:
        """A broker drops the will of a client that leaves in good order, so it is published here."""
        self.publish(*self._will, retain=True)
        self.trouble = "is left"
        self._client.disconnect()
        stopping = threading.Thread(target=self._client.loop_stop, daemon=True)  # it may hang in a connection attempt
        stopping.start()
        await asyncio.to_thread(stopping.join, _GOODBYE_S)

    @property
    def congested(self) -> bool:
        while self._unsent and (self._unsent[0].rc or self._unsent[0].is_published()):
            self._unsent.popleft()
        return len(self._unsent) >= MAX_UNSENT

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> bool:
        """Whether it is on its way. At QoS 0, which neither paho nor a broker delivers again later."""
        if self.trouble or self.congested:
            return False
        self._unsent.append(self._client.publish(topic, payload, retain=retain))
        return not self._unsent[-1].rc

    def _change(self, trouble: str | None) -> None:
        self.trouble = trouble
        self._unsent.clear()
        self._on_change()

    # paho's thread calls the rest.

    def _tell(self, trouble: str | None) -> None:
        with suppress(RuntimeError):  # this thread may outlive the loop
            self._loop.call_soon_threadsafe(self._change, trouble)

    def _opened(self, client: Client, user: Any, connection: Any) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _accepted(self, client: Client, user: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        self._refusal = f"refuses this client: {reason}" if reason.is_failure else None
        if self._refusal or not self._requests:
            self._tell(self._refusal)
        else:
            client.subscribe(self._requests)

    def _subscribed(self, client: Client, user: Any, mid: int, reasons: list[ReasonCode], properties: Any) -> None:
        self._tell(f"refuses the subscription to {self._requests}" if reasons[0].is_failure else None)

    def _unreached(self, client: Client, user: Any) -> None:
        cause = sys.exception()  # paho calls this while it handles the error, and does not pass it on
        self._tell(f"cannot be reached: {getattr(cause, 'strerror', None) or cause}")

    def _lost(self, client: Client, user: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        self._tell(self._refusal or "has closed the connection, or does not answer")

    def _received(self, client: Client, user: Any, message: MQTTMessage) -> None:
        if not message.retain:  # that one is an old request, which the broker repeats at each connection
            self._loop.call_soon_threadsafe(self._on_request, bytes(message.payload))
        time.sleep(PACE_S)
