"""What a user does on the page, in the picture's own pixels and by the page's labels."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.daemon.page.station import SIZE, TOKEN, box_around

# This records the labels that were last drawn on a picture.
LABEL_SPY = """
const { clearRect, fillText } = CanvasRenderingContext2D.prototype;
Object.assign(CanvasRenderingContext2D.prototype, {
  clearRect(...box) { this.canvas.labels = []; clearRect.apply(this, box); },
  fillText(text, x, y) { this.canvas.labels?.push(text); fillText.call(this, text, x, y); },
});
"""
DRAWN_COLOUR = """(canvas, [x, y]) => {
  const { left, top } = canvas.getBoundingClientRect();
  return [...canvas.getContext("2d").getImageData(x - left, y - top, 1, 1).data].slice(0, 3);
}"""
DROPPED_FILE = """([name, data]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([Uint8Array.from(data)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def program_or_skip(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"this test needs `{names[0]}`")


class User:
    """One browser tab. Other attributes are those of Playwright's page."""

    def __init__(self, page):
        self.page = page
        self.picture = page.locator(".viewer canvas:visible")
        self.message = page.locator("#teach-message")
        self.toasts = page.locator("#toasts")
        self.dialog = page.locator("dialog[open]")

    def __getattr__(self, name):
        return getattr(self.page, name)

    def log_in(self, token=TOKEN):
        self.field("Token").fill(token)
        self.press("Connect")

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def press(self, name, within=None):
        self.button(name, within).click()

    def answer(self, name):
        self.press(name, self.dialog)

    def field(self, label):
        exact_start = re.compile(rf"^\s*{re.escape(label)}(\s*$|\s*\n)")
        return self.page.get_by_label(exact_start).filter(visible=True)

    def open(self, screen):
        self.press(screen, self.page.locator("#screens"))

    def watch(self, camera):
        self.press(camera, self.page.locator("#cameras"))
        self.wait_until_live(camera)

    def wait_until_live(self, camera):
        expect(self.page.locator("#live .badge")).to_have_text(f"{camera} · live")
        expect(self.page.locator("#results .result")).to_be_attached()

    def row(self, text):
        return self.page.locator("#results .parts tbody tr").filter(has=self.page.locator(".name", has_text=text))

    def pose(self, text):
        """Return x, y and the angle in a part's row."""
        expect(self.row(text)).to_have_count(1)
        return [float(cell.rstrip("°")) for cell in self.row(text).locator("td").all_inner_texts()[2:5]]

    def labels(self):
        return self.picture.evaluate("canvas => canvas.labels.map((text) => text.split('  #')[0]).sort()")

    def on_screen(self, at, size=SIZE):
        """Return where a pixel of a picture that is not zoomed lies in the window."""
        box = self.picture.bounding_box()
        scale = min(box["width"] / size[0], box["height"] / size[1])
        centre = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        return [middle + (value - (side - 1) / 2) * scale for middle, value, side in zip(centre, at, size, strict=True)]

    def pixel(self, at):
        """Return the red, green and blue that are drawn at a pixel of the picture."""
        return self.picture.evaluate(DRAWN_COLOUR, self.on_screen(at))

    def click_at(self, at, size=SIZE):
        self.page.mouse.click(*self.on_screen(at, size))

    def drag(self, start, end, size=SIZE):
        self.page.mouse.move(*self.on_screen(start, size))
        self.page.mouse.down()
        self.page.mouse.move(*self.on_screen(end, size), steps=2)
        self.page.mouse.up()

    def drag_box(self, at):
        """Drag a box round a place, and wait for the preview."""
        x, y, width, height = box_around(at)
        self.drag((x - 0.5, y - 0.5), (x + width - 0.5, y + height - 0.5))
        expect(self.message).to_be_visible()
        expect(self.message).to_contain_text("will be")

    def save(self, outcome):
        self.press("Save")
        expect(self.toasts).to_contain_text(outcome)

    def drop(self, name, data):
        self.page.evaluate(DROPPED_FILE, [name, list(data)])

    def edit(self, name):
        self.open("Library")
        self.page.get_by_title(name, exact=True).get_by_role("button").click()
        expect(self.message).to_be_visible()
        expect(self.message).to_contain_text("will be learnt")
