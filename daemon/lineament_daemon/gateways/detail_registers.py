"""The Modbus registers with a result's slots, anchor, zones and gauges, and with the camera's counters."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from lineament_daemon.gateways import readings
from lineament_daemon.gateways.offers import MAX_COORDINATE, Outcome
from lineament_daemon.protocol import Map

DETAILS_ADDRESS = KIT_ADDRESS = 2000
AGE_ADDRESS = 2005
ANCHOR_ADDRESS = 2010
SLOT_BITS_ADDRESS = 2020  # Each register has a bit for each of 16 slots, which is set if the slot passes.
SLOT_FAULTS_ADDRESS = 2100
ZONES_ADDRESS = 2400  # Each zone takes 10 registers.
GAUGES_ADDRESS = 3000  # Each gauge takes 4 registers.
COUNTERS_ADDRESS = 4000
MODEL_COUNTERS_ADDRESS = 4020  # Each of the ten chosen models takes 6 registers.
DETAILS_END = 4080
NO_MILLIMETRES = 5  # The anchor has this state when it was found, but the camera has no calibration.
WORD_BITS = 16
WORD_MASK = 0xFFFF


class WordOrder(NamedTuple):
    """The order of the two registers of a 32-bit number."""

    high_first: bool

    def split(self, *values: int) -> list[int]:
        shifts = (WORD_BITS, 0) if self.high_first else (0, WORD_BITS)
        return [value >> shift & WORD_MASK for value in values for shift in shifts]

    def thousandths(self, *values: float) -> list[int]:
        return self.split(*(round(1000 * min(max(value, -MAX_COORDINATE), MAX_COORDINATE)) for value in values))

    def join(self, first: int, second: int) -> int:
        return first << WORD_BITS | second if self.high_first else second << WORD_BITS | first


def detail_words(
    outcome: Outcome | None,
    counters: Map | None,
    models: Sequence[str | None],
    numbers: Mapping[str, int],
    unit: str,
    order: WordOrder,
) -> list[int]:
    """Return all registers from DETAILS_ADDRESS on. `models` are those whose own counters the PLC wants."""
    blocks: dict[int, Iterable[int]] = {}
    if outcome:
        blocks[AGE_ADDRESS] = [readings.age_ms(outcome)]
    if outcome and (result := outcome.result):
        faults = [slot.fault for slot in readings.slot_readings(result, numbers)]
        passing = sum(1 << index for index, fault in enumerate(faults) if not fault)
        anchor = readings.anchor_reading(result, unit) or readings.AnchorReading(NO_MILLIMETRES)
        blocks[KIT_ADDRESS] = readings.kit_reading(result)
        blocks[ANCHOR_ADDRESS] = [anchor.state, 0, *order.thousandths(*anchor[1:])]
        blocks[SLOT_BITS_ADDRESS] = [passing >> first for first in range(0, len(faults), WORD_BITS)]
        blocks[SLOT_FAULTS_ADDRESS] = faults
        blocks[ZONES_ADDRESS] = [word for zone in readings.zone_readings(result) for word in _zone_words(zone)]
        blocks[GAUGES_ADDRESS] = [
            word
            for gauge in readings.gauge_values(result)
            for word in (gauge.state, gauge.part, *order.thousandths(gauge.value))
        ]
    if counters:
        blocks[COUNTERS_ADDRESS] = order.split(*readings.counter_reading(counters))
        by_model = (readings.counter_reading(counters, model)[:3] if model else (0, 0, 0) for model in models)
        blocks[MODEL_COUNTERS_ADDRESS] = order.split(*(count for counts in by_model for count in counts))
    words = [0] * (DETAILS_END - DETAILS_ADDRESS)
    for address, block in blocks.items():
        for index, word in enumerate(block, address - DETAILS_ADDRESS):
            words[index] = word & WORD_MASK
    return words


def _zone_words(zone: readings.ZoneReading) -> list[int]:
    fills = (round(1000 * share) for share in (zone.fill, zone.fill_face_up, zone.fill_face_down))
    return [zone.parts, zone.face_up, zone.face_down, zone.unknown, *fills, 0, 0, 0]
