// The end of a turn: how it went, what it cost, and the files that it left.

import { fill, h, save } from "../lib/dom.js";
import { baseName, bytes, capital, compact, duration } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { failureOf } from "../net/credentials.js";
import { action } from "../widgets/actions.js";
import { meta, toneOf } from "../widgets/page.js";

// A turn that is only scrolled past is not asked about.
const LINGER_MS = 150;

function artifact(bridge, { relativePath, sizeBytes, downloadUrl }) {
  async function download() {
    // The bridge's own address for it is absolute, and need not hold behind a proxy.
    const response = await bridge.fetch(
      `artifacts/openclaw/download${new URL(downloadUrl, location.href).search}`,
    );
    if (!response.ok) throw await failureOf(response);
    save(baseName(relativePath), await response.blob());
  }
  return action([h("span.clip", relativePath), h("span.muted", bytes(sizeBytes))], download, {
    style: ".small",
    symbol: "download",
  });
}

export function endingView(item, { app, call }) {
  const element = h("div.ending");

  function draw() {
    const { event: status, error, code, seconds, turn } = item;
    const tokens = turn?.usage.totalTokens;
    const explained = error && status !== "cancelled";
    const parts = [
      explained && h(`p.notice.${toneOf(status)}`, icon("alert"), error),
      turn?.artifacts.length > 0 &&
        h(
          "div.buttons",
          turn.artifacts.map((file) => artifact(app.bridge, file)),
        ),
      meta(
        capital(status),
        explained && code !== status.toUpperCase() && code,
        seconds >= 1 && duration(seconds),
        tokens && `${compact(tokens)} tokens`,
        turn?.artifactsTruncated && "Only some of its files are listed",
      ),
    ];
    fill(element, parts);
  }

  async function describe() {
    if (!element.isConnected) return;
    try {
      const { usage, artifacts, artifactsTruncated } = await call("session.wait", {
        turnId: item.turnId,
        timeoutSeconds: 0,
      });
      // Small files come with their content, which need not be kept.
      item.turn = {
        usage,
        artifactsTruncated,
        artifacts: artifacts.map(({ content, ...file }) => file),
      };
      draw();
    } catch (error) {
      if (error.code === "OFFLINE")
        app.bridge.addEventListener("open", describe, { once: true, signal: app.signal });
    }
  }

  draw();
  if (!item.turn) setTimeout(describe, LINGER_MS);
  return { element };
}
