"""How the console copes with a long session: `make bench-console`. See docs/console.md."""

import argparse
import asyncio
import os
import tempfile
from collections import defaultdict
from pathlib import Path

from tests.bench.figures import percentile, print_table, spread
from tests.console.browser import chromium, new_page, sign_in
from tests.support.harness import BridgeProcess
from tests.support.scripted_agent import script

EVENTS = 20_000
PHASE_SECONDS = 5
TURN = script(r"""
    for step in range(165):
        say(f"Step {step} reads `module.py` and **checks** that:\n\n- one holds\n- two holds\n")
        update("tool_call", toolCallId=str(step), title=f"Edit module{step}.py", kind="edit")
        change = {"type": "diff", "path": "module.py", "oldText": "a\nb\n", "newText": "a\nc\n"}
        shown = {"content": [change]} if step % 5 == 0 else {"rawOutput": "a line\n" * 20}
        update("tool_call_update", toolCallId=str(step), status="completed", **shown)
""")
STREAM = script(r"""
    for word in range(10**9):
        say(f"**word** {word} " + ("\n\n" if word % 40 == 0 else ""))
        if cancelled.wait(0.005):
            break
""")
OPEN = """async (route) => {
    const began = performance.now();
    location.hash = route;
    while (!document.querySelector(".ending")) await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    return performance.now() - began;
}"""
FRAMES = """async ([seconds, pixels]) => {
    const view = document.querySelector(".transcript");
    const times = [await new Promise(requestAnimationFrame)];
    while (times.at(-1) - times[0] < seconds * 1000) {
        if (pixels) view.scrollTop -= pixels;
        times.push(await new Promise(requestAnimationFrame));
    }
    return times.slice(1).map((time, index) => time - times[index]);
}"""


class Meter:
    """Notes wall time, and the CPU time of the page's thread, which other work does not inflate."""

    def __init__(self, page, devtools, figures):
        self._page, self._devtools, self._figures = page, devtools, figures

    async def opening(self, route):
        took, cpu = await self._run(OPEN, route)
        self._figures["Opening: time (ms)"].append(took)
        self._figures["Opening: CPU (ms)"].append(cpu)

    async def frames(self, name, pixels):
        gaps, cpu = await self._run(FRAMES, [PHASE_SECONDS, pixels])
        self._figures[f"{name}: CPU a frame (ms)"].append(cpu / len(gaps))
        for label, fraction in (("median", 0.5), ("95th percentile", 0.95)):
            self._figures[f"{name}: {label} frame (ms)"].append(percentile(gaps, fraction))

    async def _run(self, function, argument):
        before = await self._cpu()
        return await self._page.evaluate(function, argument), await self._cpu() - before

    async def _cpu(self):
        metrics = (await self._devtools.send("Performance.getMetrics"))["metrics"]
        return next(1000 * each["value"] for each in metrics if each["name"] == "ThreadTime")


async def measure(browser, bridge, socket, session, figures):
    offset = 0
    while offset < EVENTS:
        offset = (await socket.turn(TURN, session))["offset"]
    figures["Events"].append(offset)
    async with new_page(browser, bridge.url) as page:
        await sign_in(page, bridge.token)
        devtools = await page.context.new_cdp_session(page)
        await devtools.send("Performance.enable")
        meter = Meter(page, devtools, figures)
        await meter.opening(f"#/sessions/{session}")
        await socket.turn(STREAM, session, wait=False)
        await page.locator(".answer strong", has_text="word").first.wait_for()
        await meter.frames("Streaming", 0)
        await socket.call("session.close", sessionId=session)
        await meter.frames("Scrolling", 100)
        figures["Elements in the page"].append(await page.locator("*").count())


async def main(runs):
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f} at the start")
    figures = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        async with BridgeProcess(Path(scratch), {}) as bridge, chromium() as browser:
            print(f"Chromium {browser.version}")
            socket = await bridge.connect()
            for run in range(runs):
                await measure(browser, bridge, socket, f"long-{run}", figures)
    print_table([{"Measure": name, "Result": spread(each, 0)} for name, each in figures.items()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="how often to repeat the measurement")
    asyncio.run(main(parser.parse_args().runs))
