"""The gateway for robot controllers: a line of text in, ten numbers in brackets out."""

from __future__ import annotations

import asyncio
import re
import shlex
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from dataclasses import replace

import structlog

from lineament.errors import LineamentError
from lineament_daemon.config.gateways import TextConfig
from lineament_daemon.gateways.api import PACE_S, GatewayApi
from lineament_daemon.gateways.listener import listening
from lineament_daemon.gateways.numbers import number_in
from lineament_daemon.gateways.offers import Offer, Outcome, Status
from lineament_daemon.gateways.session import Session

log = structlog.get_logger()

MAX_LINE_BYTES = 4096
MAX_ID = 2**23 - 1  # the largest whole number that ABB's `num` is sure to hold
_LINE_ENDS = {"lf": "\n", "cr": "\r", "crlf": "\r\n"}
_ID = re.compile(r"\+?([0-9]{1,7})(?:\.0*)?")  # some controllers print every number with decimals
_USAGE = "TRIGGER id [ALL], NEXT id, SELECT id [MODEL...], EXPECT id [MODEL=COUNT...], CAMERA id NAME or STATUS id"


def reply_line(request_id: int, outcome: Outcome) -> str:
    """Gives the first of the outcome's parts. It fits the 80 characters of an ABB string."""
    part = outcome.offers[0] if outcome.offers else Offer()
    head = f"{outcome.status:d},{request_id},{len(outcome.offers)},{part.model}"
    return f"({head},{part.x:z.3f},{part.y:z.3f},{part.angle:z.3f},{part.pick},{part.flags},{outcome.verdict:d})"


def _words(line: bytes) -> list[str]:
    """Parted by spaces or commas. Only the double quote is special, so that names stay as they are."""
    lexer = shlex.shlex(line.decode(errors="replace"), posix=True)
    lexer.whitespace, lexer.whitespace_split = " \t,\0", True
    lexer.quotes, lexer.escape, lexer.commenters = '"', "", ""
    try:
        return list(lexer)
    except ValueError:  # an open quote
        return []


class _Conversation:
    """One connection. Its results end with it."""

    def __init__(self, desk: GatewayApi, config: TextConfig) -> None:
        self._desk, self._config = desk, config
        self._sessions = {camera: Session(desk, config, camera) for camera in config.cameras}
        self._session = next(iter(self._sessions.values()), None) or Session(desk, config, None)
        self._astray = False
        self._given = 0  # of the last trigger's parts

    async def answer(self, line: bytes) -> str:
        words = _words(line)
        number = _ID.fullmatch(words[1]) if len(words) > 1 else None
        if not number or int(number[1]) > MAX_ID:
            return reply_line(0, self._not_understood(line))
        return reply_line(int(number[1]), await self._obey(words[0].upper(), words[2:]) or self._not_understood(line))

    async def _obey(self, command: str, arguments: list[str]) -> Outcome | None:
        session = self._session
        match command, arguments:
            case "TRIGGER" | "SELECT" | "EXPECT", _ if self._astray:
                return Outcome(Status.REFUSED)
            case "TRIGGER", _ if (options := [word.upper() for word in arguments]) in ([], ["ALL"]):
                self._given = 1
                return await session.trigger(all_parts=bool(options))
            case "NEXT", []:
                return self._next()
            case "SELECT", models:
                return Outcome(await session.choose(replace(session.choice, models=tuple(models))))
            case "EXPECT", counts:
                return Outcome(await session.choose(replace(session.choice, expect=tuple(counts))))
            case "CAMERA", [camera]:
                return Outcome(self._switch(camera))
            case "STATUS", []:
                return Outcome(Status.UNHEALTHY if self._desk.health.problems() else Status.OK)
        return None

    def _next(self) -> Outcome:
        outcome = self._session.outcome
        if outcome.status.failed:
            return Outcome(Status.NOT_CURRENT)
        left = outcome.offers[self._given :]
        self._given += 1
        return replace(outcome, status=Status.PART if left else Status.NO_MORE, offers=left)

    def _switch(self, word: str) -> Status:
        """After a refusal there is no camera, since the earlier one is no longer meant."""
        self._session.withdraw()
        camera = word if word in self._sessions else dict(enumerate(self._config.cameras, 1)).get(number_in(word) or 0)
        self._astray = camera is None
        if camera is None:
            log.warning("gateway request failed", endpoint=self._config.listen, error=f"`cameras` lacks {word!r:.80}")
            return Status.REFUSED
        self._session = self._sessions[camera]
        return Status.OK

    def _not_understood(self, line: bytes) -> Outcome:
        self._session.withdraw()  # it may have been meant as a trigger
        log.warning("gateway request not understood", endpoint=self._config.listen, line=repr(line[:80]), hint=_USAGE)
        return Outcome(Status.BAD_REQUEST)


async def _lines(reader: asyncio.StreamReader) -> AsyncIterator[bytes]:
    rest = b""
    while data := await reader.read(MAX_LINE_BYTES):
        *lines, rest = re.split(rb"[\r\n]+", rest + data)
        if max(map(len, (*lines, rest))) > MAX_LINE_BYTES:
            raise LineamentError(f"a line may hold at most {MAX_LINE_BYTES} bytes")
        for line in filter(bytes.strip, lines):
            if line.endswith(b" HTTP/1.1"):  # or any web page could have a browser send commands in its body
                raise LineamentError("this is no web server")
            yield line
        if not any(map(bytes.strip, lines)):
            await asyncio.sleep(PACE_S)


def text_gateway(desk: GatewayApi, config: TextConfig) -> AbstractAsyncContextManager[None]:
    async def dialogue(reader: asyncio.StreamReader, peer: str) -> AsyncIterator[bytes]:
        conversation = _Conversation(desk, config)
        async for line in _lines(reader):
            yield (await conversation.answer(line) + _LINE_ENDS[config.line_end]).encode()

    return listening(config, dialogue)
