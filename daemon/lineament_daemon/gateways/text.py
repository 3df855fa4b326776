"""The text gateway for robot controllers. A request is one line, and its reply is ten numbers in brackets."""

from __future__ import annotations

import asyncio
import re
import shlex
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from dataclasses import replace

import structlog

from lineament.errors import LineamentError
from lineament_daemon.config.gateways import TextConfig
from lineament_daemon.gateways.api import REQUEST_PAUSE_S, GatewayApi
from lineament_daemon.gateways.listener import listening
from lineament_daemon.gateways.numbers import parse_model_number
from lineament_daemon.gateways.offers import Offer, Outcome, Status
from lineament_daemon.gateways.session import Choice, Session

log = structlog.get_logger()

MAX_LINE_BYTES = 4096  # A longer line closes the connection.
MAX_ID = 2**23 - 1  # This is the largest integer that ABB's `num` is sure to hold.
_LINE_ENDS = {"lf": "\n", "cr": "\r", "crlf": "\r\n"}
_ID_PATTERN = re.compile(r"\+?([0-9]{1,7})(?:\.0*)?")  # Some controllers print every number with decimals.
_CHOICE_PATTERN = re.compile(rb"[^A-Z]*(SELECT|EXPECT|CAMERA)")  # A line that starts like this is meant as a choice.
_USAGE = "TRIGGER id [ALL], NEXT id, SELECT id [MODEL...], EXPECT id [MODEL=COUNT...], CAMERA id NAME or STATUS id"


def reply_line(request_id: int, outcome: Outcome) -> str:
    """Return the reply that gives the outcome's first part. It fits the 80 characters of an ABB string."""
    part = outcome.offers[0] if outcome.offers else Offer()
    head = f"{outcome.status:d},{request_id},{len(outcome.offers)},{part.model}"
    return f"({head},{part.x:z.3f},{part.y:z.3f},{part.angle:z.3f},{part.pick},{part.flags},{outcome.verdict:d})"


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
        # These SELECT and EXPECT commands were lost, and must be repeated before the session may trigger again.
        # The key None holds those that came while no camera was selected.
        self._lost_commands: defaultdict[Session | None, set[str]] = defaultdict(set)
        self._parts_sent = 0  # This many of the last trigger's parts have been sent.

    async def answer(self, line: bytes) -> str:
        """Carry out one request line, and return its reply without a line ending."""
        words = _split_words(line)
        number = _ID_PATTERN.fullmatch(words[1]) if len(words) > 1 else None
        if not number or int(number[1]) > MAX_ID:
            return reply_line(0, self._not_understood(line))
        return reply_line(
            int(number[1]), await self._execute(words[0].upper(), words[2:]) or self._not_understood(line)
        )

    async def _execute(self, command: str, arguments: list[str]) -> Outcome | None:
        """Carry out a command and return its outcome, or None if the command is not understood."""
        session = self._session
        match command, arguments:
            case "SELECT" | "EXPECT", _ if self._camera_refused:
                self._record_lost(command)
                return Outcome(Status.REFUSED)
            case "TRIGGER", _ if self._camera_refused or self._lost_commands[session]:
                lost = "CAMERA" if self._camera_refused else min(self._lost_commands[session])
                log.warning("gateway request failed", endpoint=self._config.listen, error=f"the last {lost} failed")
                return Outcome(Status.REFUSED)
            case "TRIGGER", _ if (options := [word.upper() for word in arguments]) in ([], ["ALL"]):
                self._parts_sent = 1
                return await session.trigger(all_parts=bool(options))
            case "NEXT", []:
                return self._next_part()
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

    def _next_part(self) -> Outcome:
        """Return the outcome with the parts of the last trigger that have not been sent yet."""
        outcome = self._session.outcome
        if outcome.status.failed:
            return Outcome(Status.NOT_CURRENT)
        remaining = outcome.offers[self._parts_sent :]
        self._parts_sent += 1
        return replace(outcome, status=Status.PART if remaining else Status.NO_MORE, offers=remaining)

    def _switch_camera(self, word: str) -> Status:
        """Switch to the camera with this name or number.

        After a refusal no camera is selected, because the controller no longer wants the previous one.
        """
        self._session.invalidate()
        camera = (
            word
            if word in self._sessions
            else dict(enumerate(self._config.cameras, 1)).get(parse_model_number(word) or 0)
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
