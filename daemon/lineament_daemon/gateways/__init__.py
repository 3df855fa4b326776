"""The gateways to robot controllers and PLCs: text over TCP, Modbus TCP and MQTT."""
