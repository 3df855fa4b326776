"""The connection to an MQTT broker. paho runs it on a thread of its own, and reconnects whenever it is lost."""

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
from lineament_daemon.gateways.api import REQUEST_PAUSE_S

KEEPALIVE_S = 5  # The broker publishes the last will after a silence of 1.5 times this.
MAX_UNSENT = 256  # At most this many messages wait for a slow broker.
_MIN_RECONNECT_DELAY_S = 1  # This pause follows the first failed attempt to connect.
_MAX_RECONNECT_DELAY_S = 2  # No pause between attempts is longer.
_CLOSE_WAIT_S = 0.3  # Closing waits this long for paho's thread.


def _tls_context(config: MqttConfig) -> ssl.SSLContext:
    """Return a TLS context with the configured certificate authority and client certificate."""
    file = config.ca
    try:
        context = ssl.create_default_context(cafile=file)
        if file := config.certificate:
            # Without a password, an encrypted key would prompt at the terminal.
            context.load_cert_chain(file, password="")
    except OSError as error:
        raise LineamentError(f"gateways.mqtt cannot use {file}: {error.strerror}") from None
    return context


class Broker:
    """A connection to the broker, for use on the event loop only.

    No message is kept for a later connection, because it would be stale by then. `on_change` is called when `problem`
    has changed, and `on_request` is called with each payload at the topic `requests`.
    """

    def __init__(
        self,
        config: MqttConfig,
        will: tuple[str, bytes],
        requests: str | None,
        on_change: Callable[[], None],
        on_request: Callable[[bytes], None],
    ) -> None:
        self.problem: str | None = "is not reached yet"  # This continues the sentence "The broker ...".
        self._config = config
        self._will = will
        self._requests = requests
        self._on_change = on_change
        self._on_request = on_request
        self._loop = asyncio.get_running_loop()
        self._unsent: deque[MQTTMessageInfo] = deque()
        self._refusal: str | None = None  # Only paho's thread uses this.
        # With the same id after a restart, the broker ends the old session first, so its will cannot come later.
        client_id = config.client_id or f"{config.prefix}@{socket.gethostname()}".replace("/", ".")
        self._client = client = Client(CallbackAPIVersion.VERSION2, client_id, clean_session=True)
        client.username_pw_set(config.username, config.password)
        if config.tls:
            client.tls_set_context(_tls_context(config))
        client.will_set(*will, qos=1, retain=True)
        client.reconnect_delay_set(_MIN_RECONNECT_DELAY_S, _MAX_RECONNECT_DELAY_S)
        client.on_socket_open = self._on_socket_open
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_connect_fail = self._on_connect_fail
        client.on_disconnect = self._on_disconnect
        client.on_message = self._on_message

    def open(self) -> None:
        """Start connecting in the background."""
        self._client.connect_async(*host_and_port(self._config.broker), keepalive=KEEPALIVE_S)
        self._client.loop_start()

    async def close(self) -> None:
        """Publish the last will and disconnect. A broker discards the will of a client that disconnects normally."""
        self.publish(*self._will, retain=True)
        self.problem = "is disconnected"
        self._client.disconnect()
        stopping = threading.Thread(target=self._client.loop_stop, daemon=True)  # It may hang in an attempt to connect.
        stopping.start()
        await asyncio.to_thread(stopping.join, _CLOSE_WAIT_S)

    @property
    def congested(self) -> bool:
        """Return whether too many messages still wait to be sent."""
        while self._unsent and (self._unsent[0].rc or self._unsent[0].is_published()):
            self._unsent.popleft()
        return len(self._unsent) >= MAX_UNSENT

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> bool:
        """Publish a message, and return whether it was queued. With QoS 0, it is never delivered again later."""
        if self.problem or self.congested:
            return False
        self._unsent.append(self._client.publish(topic, payload, retain=retain))
        return not self._unsent[-1].rc

    def _set_problem(self, problem: str | None) -> None:
        """Record the connection's new state on the event loop. None means that it works."""
        self.problem = problem
        self._unsent.clear()
        self._on_change()

    # paho's thread calls the methods below.

    def _report_problem(self, problem: str | None) -> None:
        """Pass the connection's new state to the event loop."""
        with suppress(RuntimeError):  # This thread may outlive the event loop.
            self._loop.call_soon_threadsafe(self._set_problem, problem)

    def _on_socket_open(self, client: Client, userdata: Any, connection: Any) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _on_connect(self, client: Client, userdata: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        self._refusal = f"refuses this client: {reason}" if reason.is_failure else None
        if self._refusal or not self._requests:
            self._report_problem(self._refusal)
        else:
            client.subscribe(self._requests)

    def _on_subscribe(
        self, client: Client, userdata: Any, mid: int, reasons: list[ReasonCode], properties: Any
    ) -> None:
        self._report_problem(f"refuses the subscription to {self._requests}" if reasons[0].is_failure else None)

    def _on_connect_fail(self, client: Client, userdata: Any) -> None:
        cause = sys.exception()  # paho calls this while it handles the error, but does not pass the error.
        self._report_problem(f"cannot be reached: {getattr(cause, 'strerror', None) or cause}")

    def _on_disconnect(self, client: Client, userdata: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        self._report_problem(self._refusal or "has closed the connection, or does not answer")

    def _on_message(self, client: Client, userdata: Any, message: MQTTMessage) -> None:
        if not message.retain:  # A retained request is an old one, which the broker repeats at each connection.
            self._loop.call_soon_threadsafe(self._on_request, bytes(message.payload))
        time.sleep(REQUEST_PAUSE_S)
