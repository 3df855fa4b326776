"""The text gateway for robot controllers. A request is one line, and its reply is ten numbers in brackets."""

from __future__ import annotations

import asyncio
import re
import shlex
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import NamedTuple

import structlog

from lineament.errors import LineamentError
from lineament_daemon.config.gateways import TextConfig, parse_number
from lineament_daemon.gateways import readings
from lineament_daemon.gateways.api import REQUEST_PAUSE_S, GatewayApi
from lineament_daemon.gateways.listener import listening
from lineament_daemon.gateways.numbers import model_name
from lineament_daemon.gateways.offers import Offer, Outcome, Status
from lineament_daemon.gateways.session import Choice, Session

log = structlog.get_logger()

MAX_LINE_BYTES = 4096  # A longer line closes the connection.
MAX_ID = 2**23 - 1  # This is the largest integer that ABB's `num` is sure to hold.
_LINE_ENDS = {"lf": "\n", "cr": "\r", "crlf": "\r\n"}
_ID_PATTERN = re.compile(r"\+?([0-9]{1,7})(?:\.0*)?")  # Some controllers print every number with decimals.
# A line that starts like this is meant as a choice.
_CHOICE_PATTERN = re.compile(rb"[^A-Z]*(SELECT|EXPECT|CAMERA|RECIPE|SERIAL)")
_READ_COMMANDS = ("ZONE", "KIT", "SLOT", "ANCHOR", "GAUGE", "AGE")  # These read the last trigger's or take's outcome.
_COMMANDS = ("TRIGGER", "NEXT", "TAKE", "RECIPE", "SELECT", "EXPECT", "SERIAL", "CAMERA", "STATUS", "COUNTERS")
_USAGE = f"a line starts with one of {', '.join(_COMMANDS + _READ_COMMANDS)}, and then an id"
_VALUES = 8  # A reply has this many numbers after its status and its id.


class _Values(NamedTuple):
    """A reply that carries no part."""

    numbers: Sequence[float]
    status: Status = Status.OK


def reply_line(request_id: int, reply: Outcome | _Values) -> str:
    """Return the reply with an outcome's first part, or with other values. It fits an ABB string's 80 characters."""
    if isinstance(reply, _Values):
        numbers = [*reply.numbers, *[0] * (_VALUES - len(reply.numbers))]
        texts = (f"{number:z.3f}" if isinstance(number, float) else str(number) for number in numbers)
        return f"({reply.status:d},{request_id},{','.join(texts)})"
    part = reply.offers[0] if reply.offers else Offer()
    head = f"{reply.status:d},{request_id},{len(reply.offers)},{part.model}"
    last = reply.encoder or int(reply.verdict)  # A taken part has no verdict, and a trigger no count.
    return f"({head},{part.x:z.3f},{part.y:z.3f},{part.angle:z.3f},{part.pick},{part.flags},{last})"


def _split_words(line: bytes) -> list[str]:
    """Split a line at spaces and commas. Only the double quote is special, so that names stay unchanged."""
    lexer = shlex.shlex(line.decode(errors="replace"), posix=True)
    lexer.whitespace = " \t,\0"
    lexer.whitespace_split = True
    lexer.quotes = '"'
    lexer.escape = ""
    lexer.commenters = ""
    try:
        return list(lexer)
    except ValueError:  # A quote is not closed.
        return []


class _Connection:
    """The state of one controller's connection. Its results are discarded when it closes."""

    def __init__(self, api: GatewayApi, config: TextConfig, peer: str) -> None:
        self._api = api
        self._config = config
        controller = f"{peer} at {config.listen}"
        self._sessions = {camera: Session(api, config, camera, controller) for camera in config.cameras}
        self._session = next(iter(self._sessions.values()), None) or Session(api, config, None, controller)
        self._camera_refused = False  # This is true after a CAMERA command was refused or not understood.
        # These commands were lost, and must be repeated before the session may trigger or take again.
        # The key None holds those that came while no camera was selected.
        self._lost_commands: defaultdict[Session | None, set[str]] = defaultdict(set)
        self._parts_sent = 0  # This many of the last trigger's parts have been sent.
        self._serial: str | None = None  # The next trigger carries this.

    async def answer(self, line: bytes) -> str:
        """Carry out one request line, and return its reply without a line ending."""
        words = _split_words(line)
        number = _ID_PATTERN.fullmatch(words[1]) if len(words) > 1 else None
        if not number or int(number[1]) > MAX_ID:
            return reply_line(0, self._not_understood(line))
        request_id = int(number[1])
        reply = await self._execute(words[0].upper(), request_id, words[2:])
        return reply_line(request_id, reply or self._not_understood(line))

    async def _execute(self, command: str, request_id: int, arguments: list[str]) -> Outcome | _Values | None:
        """Carry out a command and return its reply, or None if the command is not understood."""
        session = self._session
        match command, arguments:
            case "SELECT" | "EXPECT" | "RECIPE", _ if self._camera_refused:
                self._record_lost(command)
                return Outcome(Status.REFUSED)
            case "TRIGGER" | "TAKE", _ if self._camera_refused or self._lost_commands[session]:
                lost = "CAMERA" if self._camera_refused else min(self._lost_commands[session])
                log.warning("gateway request failed", endpoint=self._config.listen, error=f"the last {lost} failed")
                session.invalidate()
                return Outcome(Status.REFUSED)
            case "TRIGGER", _ if (options := [word.upper() for word in arguments]) in ([], ["ALL"]):
                self._parts_sent = 1
                serial, self._serial = self._serial, None
                return await session.trigger(bool(options), serial)
            case "NEXT", []:
                return self._next_part()
            case "TAKE", _:
                self._parts_sent = 1
                return await session.take(request_id, arguments[0] if arguments else None, arguments[1:])
            case "RECIPE", [] | [_]:
                return await self._recipe(*arguments)
            case "SERIAL", [serial]:
                self._lost_commands[session].discard(command)
                self._serial = serial
                return Outcome(Status.OK)
            case "COUNTERS", [] | [_]:
                return self._counters(*arguments)
            case _ if command in _READ_COMMANDS:
                return self._read(command, arguments)
            case "SELECT" | "EXPECT", _:
                self._lost_commands[session].discard(command)
                choice = session.choice or Choice()
                words = tuple(arguments)
                choice = replace(choice, models=words) if command == "SELECT" else replace(choice, expect=words)
                return Outcome(await session.select(choice))
            case "CAMERA", [camera]:
                return Outcome(self._switch_camera(camera))
            case "STATUS", []:
                return Outcome(Status.UNHEALTHY if self._api.health.problems() else Status.OK)
        return None

    async def _recipe(self, word: str | None = None) -> _Values:
        """Switch to a recipe, if one is given, and reply with the active recipe's number."""
        session, status = self._session, Status.OK
        if word is not None:
            status = await session.switch_recipe(word)
            if status.failed:
                self._record_lost("RECIPE")
            else:  # A switch clears the overrides, and so also those that were lost.
                self._lost_commands[session] -= {"RECIPE", "SELECT", "EXPECT"}
        return _Values([session.recipe_number], status)

    def _counters(self, word: str | None = None) -> _Values:
        """Reply with the camera's counters, or with those of one model. They wrap as ids do, to fit the reply."""
        if self._camera_refused or not (line := self._session.line):
            return _Values([], Status.REFUSED)
        reading = readings.counter_reading(line.report()["counters"], word and model_name(word, self._api.numbers))
        return _Values([count % (MAX_ID + 1) for count in reading])

    def _read(self, command: str, arguments: list[str]) -> _Values | None:
        """Reply with a detail of the last outcome, or return None if the arguments do not suit the command."""
        numbered = command in ("ZONE", "SLOT", "GAUGE")
        number = _ID_PATTERN.fullmatch(arguments[0]) if len(arguments) == 1 else None
        if (not number) if numbered else arguments:
            return None
        outcome = self._session.outcome
        if command == "AGE" and outcome.exposed is not None:
            return _Values([readings.age_ms(outcome)])
        if command == "AGE" or not (result := outcome.result):
            return _Values([], Status.NOT_CURRENT)
        if command == "KIT":
            return _Values([*readings.kit_reading(result), int(outcome.verdict)])
        if command == "ANCHOR":
            anchor = readings.anchor_reading(result, self._config.unit)
            return _Values(anchor) if anchor else _Values([], Status.NO_MILLIMETRES)
        rows: Sequence[Sequence[float]]
        if command == "ZONE":
            rows = readings.zone_readings(result)
        elif command == "SLOT":
            rows = readings.slot_readings(result, self._api.numbers)
        else:
            rows = readings.gauge_values(result)
        index = int(number[1]) - 1 if number else -1
        return _Values(rows[index]) if 0 <= index < len(rows) else _Values([], Status.NO_MORE)

    def _next_part(self) -> Outcome:
        """Return the outcome with the parts of the last trigger that have not been sent yet."""
        outcome = self._session.outcome
        if outcome.status.failed:
            return Outcome(Status.NOT_CURRENT)
        remaining = outcome.offers[self._parts_sent :]
        self._parts_sent += 1
        return replace(outcome, status=Status.PART if remaining else Status.NO_MORE, offers=remaining, encoder=0)

    def _switch_camera(self, word: str) -> Status:
        """Switch to the camera with this name or number.

        After a refusal no camera is selected, because the controller no longer wants the previous one.
        """
        self._session.invalidate()
        camera = (
            word if word in self._sessions else dict(enumerate(self._config.cameras, 1)).get(parse_number(word) or 0)
        )
        self._camera_refused = camera is None
        if camera is None:
            log.warning("gateway request failed", endpoint=self._config.listen, error=f"`cameras` lacks {word!r:.80}")
            return Status.REFUSED
        self._session = self._sessions[camera]
        self._lost_commands[self._session] |= self._lost_commands.pop(None, set())
        return Status.OK

    def _record_lost(self, command: str) -> None:
        """Fail the triggers until this command is repeated, because the controller no longer wants its old choice."""
        if command == "CAMERA":
            self._camera_refused = True
        else:
            self._lost_commands[None if self._camera_refused else self._session].add(command)

    def _not_understood(self, line: bytes) -> Outcome:
        """Log a line that is not understood, and return BAD_REQUEST."""
        self._session.invalidate()  # The line may have been meant as a trigger.
        if choice := _CHOICE_PATTERN.match(line.upper()):
            self._record_lost(choice[1].decode())
        log.warning("gateway request not understood", endpoint=self._config.listen, line=repr(line[:80]), hint=_USAGE)
        return Outcome(Status.BAD_REQUEST)


async def _read_lines(reader: asyncio.StreamReader) -> AsyncIterator[bytes]:
    """Yield a connection's non-blank lines. Raise LineamentError for an overlong line or an HTTP request."""
    rest = b""
    while data := await reader.read(MAX_LINE_BYTES):
        *lines, rest = re.split(rb"[\r\n]+", rest + data)
        if max(map(len, (*lines, rest))) > MAX_LINE_BYTES:
            raise LineamentError(f"a line may hold at most {MAX_LINE_BYTES} bytes")
        for line in filter(bytes.strip, lines):
            # Otherwise any web page could make a browser send commands in a request body.
            if line.endswith(b" HTTP/1.1"):
                raise LineamentError("this is not a web server")
            yield line
        if not any(map(bytes.strip, lines)):
            await asyncio.sleep(REQUEST_PAUSE_S)


def text_gateway(api: GatewayApi, config: TextConfig) -> AbstractAsyncContextManager[None]:
    """Return a context manager that runs the text gateway."""

    async def handle_connection(reader: asyncio.StreamReader, peer: str) -> AsyncIterator[bytes]:
        connection = _Connection(api, config, peer)
        async for line in _read_lines(reader):
            yield (await connection.answer(line) + _LINE_ENDS[config.line_end]).encode()

    return listening(config, handle_connection)
