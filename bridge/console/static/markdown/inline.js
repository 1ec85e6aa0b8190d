// Markdown's spans, in linear time. A mark that never closes stays as it was typed.

const MOST_OPEN = 16;
const MARK = /\\[!-/:-@[-`{-~]|`+|\*+|_+|~+|!?\[|\]|https?:\/\/[^\s<>`[\]]+/g;
const TARGET = /\(((?:[^\s()]|\([^\s()]*\))*)(?: "[^"\n]*")?\)/y;
const WORD = /[\p{L}\p{N}]/u;

/** For each run of backticks, where the next run of the same length starts. */
function codeSpanEnds(text) {
  const ends = new Map();
  const latest = new Map();
  for (const { 0: run, index } of text.matchAll(/`+/g)) {
    if (latest.has(run)) ends.set(latest.get(run), index);
    latest.set(run, index);
  }
  return ends;
}

/** A bare address, less the punctuation of the sentence around it. */
function bareAddress(found) {
  const trailing = `.,;:!?'"*_~${found.includes("(") ? "" : ")"}`;
  let end = found.length;
  while (trailing.includes(found[end - 1])) end--;
  return found.slice(0, end);
}

/** Strings, `{type: "code", text}`, and `{type, children}` with a `url` for a link or an image. */
export function parseInline(text) {
  const spans = [];
  const codeEnds = codeSpanEnds(text);
  // The marks that may yet close, each with its place in `spans`.
  const open = [];
  let at = 0;

  function begin(mark) {
    if (open.push({ mark, place: spans.push(mark) - 1 }) > MOST_OPEN) open.shift();
  }

  /** Wrap all that follows the opener, which gives up `used` of its characters. */
  function close(index, used, span) {
    const [opener] = open.splice(index);
    span.children = spans.splice(opener.place + 1);
    spans[opener.place] = opener.mark = opener.mark.slice(used);
    if (opener.mark) open.push(opener);
    spans.push(span);
  }

  function emphasis(run, before, after) {
    const [sign] = run;
    if (run.length > 3 || (sign === "~" && run.length !== 2)) return spans.push(run);
    const edge = (inside, outside) => inside.trim() && !(sign === "_" && WORD.test(outside));
    while (run && edge(before, after)) {
      const index = open.findLastIndex(({ mark }) => mark[0] === sign);
      if (index < 0) break;
      const used = Math.min(2, run.length, open[index].mark.length);
      close(index, used, { type: sign === "~" ? "del" : used === 2 ? "strong" : "em" });
      run = run.slice(used);
    }
    return run && edge(after, before) ? begin(run) : spans.push(run);
  }

  function closeBracket() {
    const index = open.findLastIndex(({ mark }) => mark.endsWith("["));
    TARGET.lastIndex = at;
    const target = index >= 0 && TARGET.exec(text);
    if (target) {
      at = TARGET.lastIndex;
      close(index, 2, { type: open[index].mark === "[" ? "link" : "image", url: target[1] });
    } else {
      if (index >= 0) open.splice(index, 1);
      spans.push("]");
    }
  }

  for (;;) {
    MARK.lastIndex = at;
    const { 0: mark, index } = MARK.exec(text) ?? {};
    spans.push(text.slice(at, index));
    if (!mark) return spans;
    at = index + mark.length;
    if (mark[0] === "\\") spans.push(mark[1]);
    else if (mark === "]") closeBracket();
    else if (mark.endsWith("[")) begin(mark);
    else if (mark[0] === "h") {
      const url = bareAddress(mark);
      spans.push({ type: "link", url, children: [url] });
      at = index + url.length;
    } else if (mark[0] !== "`") emphasis(mark, text[index - 1] ?? " ", text[at] ?? " ");
    else if (codeEnds.has(index)) {
      spans.push({ type: "code", text: text.slice(at, codeEnds.get(index)) });
      at = codeEnds.get(index) + mark.length;
    } else spans.push(mark);
  }
}
