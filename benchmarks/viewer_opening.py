"""How long an exported viewer takes to show its first picture, in Chromium without a network or a graphics card.

    python benchmarks/viewer_opening.py VIEWER.html

It needs `chromium` on the PATH, and the package playwright. CPU seconds are those of all the browser's processes.
"""

import argparse
import shutil
import time
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright


def cpu_seconds() -> dict[str, float]:
    """Without a graphics card, the GPU process draws in software."""
    spent = {"page": 0.0, "drawing": 0.0}
    for process in psutil.Process().children(recursive=True):
        spent["drawing" if "--type=gpu-process" in " ".join(process.cmdline()) else "page"] += sum(
            process.cpu_times()[:2]
        )
    return spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("viewer", type=Path)
    viewer = parser.parse_args().viewer.resolve()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"]
        )
        page = browser.new_page(offline=True, viewport={"width": 1100, "height": 700})
        page.wait_for_timeout(5000)  # for the browser's own start to end
        before, start = cpu_seconds(), time.perf_counter()
        page.goto(viewer.as_uri())
        page.wait_for_selector("body[data-frames]", timeout=120_000)
        page.evaluate("document.getElementById('canvas').getContext('webgl2').finish()")
        page.evaluate("new Promise(requestAnimationFrame)")
        spent = {name: round(seconds - before[name], 2) for name, seconds in cpu_seconds().items()}
        print(
            f"{viewer.stat().st_size / 1e6:.1f} MB; {time.perf_counter() - start:.1f} s; CPU seconds: {spent}"
        )


if __name__ == "__main__":
    main()
