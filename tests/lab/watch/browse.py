"""Opens a page in headless Chromium as a desktop and as a phone, and prints what each shows.

browse.py URL DIRECTORY     the screenshots go there
"""

import base64
import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from selenium.webdriver import Chrome, ChromeOptions
from selenium.webdriver.chrome.service import Service

WIDTHS = {"desktop": 1200, "phone": 360}
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--hide-scrollbars",
]
MEASURE = """
const widthOf = element => element.getBoundingClientRect().width;
return {
    text: document.body.innerText,
    width: document.documentElement.scrollWidth,
    curves: [...document.querySelectorAll("figure .curve")].map(widthOf),
    foreign_elements: document.querySelectorAll("script, img, iframe").length,
    requests: performance.getEntriesByType("resource").map(entry => entry.name),
};
"""


def look(browser: Chrome, url: str, width: int, screenshot: Path) -> dict[str, Any]:
    device = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", device)
    browser.get(url)
    # Or the page would reload while it is measured.
    browser.execute_script("window.stop()")
    seen: dict[str, Any] = browser.execute_script(MEASURE)
    picture = browser.execute_cdp_cmd("Page.captureScreenshot", {"captureBeyondViewport": True})
    screenshot.write_bytes(base64.b64decode(picture["data"]))
    return seen


def main(url: str, directory: str) -> None:
    options = ChromeOptions()
    for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    with Chrome(options=options, service=Service(shutil.which("chromedriver"))) as browser:
        seen = {
            name: look(browser, url, width, Path(directory, f"{name}.png"))
            for name, width in WIDTHS.items()
        }
    json.dump(seen, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
