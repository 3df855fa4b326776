"""The page and its WebSocket ask for the token."""

from concurrent.futures import ThreadPoolExecutor

import aiohttp
import pytest
from playwright.sync_api import expect

from tests.daemon.page.station import BELT
from tests.daemon.test_viewing import over_websocket


def test_nothing_is_shown_without_the_token(visit):
    user = visit(logs_in=False)
    user.log_in("not the token of this station")
    expect(user.get_by_text("That token was refused.")).to_be_visible()
    expect(user.locator("#cameras button")).to_have_count(0)
    user.log_in()
    user.wait_until_live(BELT)


def test_the_websocket_asks_for_the_token_itself(station):
    with ThreadPoolExecutor() as elsewhere:  # This thread's event loop is the browser's.
        for offered in ([], ["lineament.1", "token.00"]):
            with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):
                elsewhere.submit(over_websocket, station.port, {"op": "status"}, protocols=offered).result()
