"""Draw the README's picture from three reports on example sounds: `.venv/bin/python scripts/draw_readme.py`."""

import base64
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

PICTURE = Path(__file__).parents[1] / "docs/images/reports.png"
COMMANDS = [
    "demo drive",
    "demo card --card",
    "environment card --calibrator card/calibrator.wav --timezone Europe/Berlin --report street.html",
    "jury example sounds",
    "learn sounds/simulated-ratings.csv -o panel.model",
]
#: Each part's caption, its report, the element at which it starts, and its height in pixels.
PARTS = [
    ("What makes each sound annoying", "drive/demo-report.html", "h2:text-is('Ranking') + *", 362),
    ("A street, hour by hour", "street.html", "h2:text-is('Hour by hour') + *", 384),
    ("A model of a simulated panel", "panel.report.html", "img", 342),
]
WIDTH_PX = 390
STYLE = """<!doctype html><style>
body { display: flex; gap: 12px; width: fit-content; margin: 0; padding: 8px; background: white }
figure { margin: 0; border: 1px solid #d0d7de; border-radius: 8px; overflow: hidden }
figcaption { padding: 8px 16px; margin-bottom: 8px; background: #f0f4f8; font: bold 18px sans-serif }
img { display: block }
</style>"""


def figure(page: Page, caption: str, report: Path, selector: str, height_px: int) -> str:
    """Cut a part out of a report as a phone shows it, and give it as HTML."""
    page.goto(report.as_uri())
    top = page.locator(selector).first.evaluate("element => element.getBoundingClientRect().top")
    shot = page.screenshot(full_page=True, clip={"x": 0, "y": top, "width": WIDTH_PX, "height": height_px})
    source = f"data:image/png;base64,{base64.b64encode(shot).decode()}"
    return f'<figure><figcaption>{caption}</figcaption><img width="{WIDTH_PX}" src="{source}"></figure>'


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        for command in COMMANDS:
            subprocess.run([sys.executable, "-m", "earful", *command.split()], cwd=folder, check=True)
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_page(viewport={"width": WIDTH_PX, "height": 800}, device_scale_factor=1.5, offline=True)
        figures = [figure(page, caption, Path(folder, report), *place) for caption, report, *place in PARTS]
        page.set_content(STYLE + "".join(figures))
        page.locator("body").screenshot(path=PICTURE)
