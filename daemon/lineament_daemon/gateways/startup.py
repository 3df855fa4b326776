"""Starts the gateways that the configuration switches on. Only those are imported."""

from __future__ import annotations

from contextlib import AsyncExitStack

from lineament_daemon.config.gateways import GatewaysConfig
from lineament_daemon.gateways.api import GatewayApi
from lineament_daemon.pipeline.observers import AnswerObservers


async def open_gateways(
    stack: AsyncExitStack, api: GatewayApi, observers: AnswerObservers, config: GatewaysConfig
) -> None:
    """Start each configured gateway. `stack` stops them again."""
    if config.text:
        from lineament_daemon.gateways.text import text_gateway

        await stack.enter_async_context(text_gateway(api, config.text))
    if config.modbus:
        from lineament_daemon.gateways.modbus import modbus_gateway

        await stack.enter_async_context(modbus_gateway(api, config.modbus))
    if config.mqtt:
        from lineament_daemon.gateways.mqtt import mqtt_gateway

        await stack.enter_async_context(mqtt_gateway(api, observers, config.mqtt))
