// Markdown's blocks, in linear time. Whatever is unfinished is read as far as it goes.

const DEEPEST = 8;
const MOST_COLUMNS = 64;
const FENCE = /^( *)(`{3,}(?=[^`]*$)|~{3,})(.*)$/s;
const HEADING = /^ {0,3}(#{1,6}) (.*)$/s;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)([-*+]|\d{1,9}[.)])(?: {1,4}|$)/;
const TASK = /^\[([ xX])\] /;

const indentOf = (line) => line.length - line.trimStart().length;
const isBlank = (line) => !line.trim();
const isRule = (line) => /^(?:-{3,}|\*{3,}|_{3,})$/.test(line.replaceAll(" ", ""));
const isOrdered = (marker) => marker.length > 1;

function cellsOf(line) {
  const cells = line
    .trim()
    .replace(/^\|/, "")
    .split(/(?<!\\)\|/, MOST_COLUMNS);
  if (cells.at(-1) === "") cells.pop();
  return cells.map((cell) => cell.trim().replaceAll("\\|", "|"));
}

function alignmentsAt(lines, at) {
  if (!lines[at].includes("|") || !lines[at + 1]?.includes("|")) return null;
  const cells = cellsOf(lines[at + 1]);
  if (!cells.length || !cells.every((cell) => /^:?-+:?$/.test(cell))) return null;
  return cells.map((cell) =>
    !cell.endsWith(":") ? "left" : cell.startsWith(":") ? "center" : "right",
  );
}

function runEnd(lines, from, belongs) {
  while (from < lines.length && belongs(lines[from], from)) from++;
  return from;
}

function interrupts(lines, at) {
  const line = lines[at];
  return (
    [FENCE, HEADING, QUOTE, ITEM].some((start) => start.test(line)) ||
    isRule(line) ||
    alignmentsAt(lines, at)
  );
}

// Each reader returns its block with the line after it as `end`, or nothing if it does not apply.

function code(lines, at) {
  const [, indent, fence, info] = FENCE.exec(lines[at]) ?? [];
  if (!fence) return null;
  const closes = (line) => line.trim().startsWith(fence) && !line.trim().replaceAll(fence[0], "");
  const last = runEnd(lines, at + 1, (line) => !closes(line));
  const body = lines
    .slice(at + 1, last)
    .map((line) => line.slice(Math.min(indent.length, indentOf(line))));
  return {
    type: "code",
    language: info.trim().split(" ", 1)[0],
    text: body.join("\n"),
    end: last + 1,
  };
}

function heading(lines, at) {
  const match = HEADING.exec(lines[at]);
  return match && { type: "heading", level: match[1].length, text: match[2].trim(), end: at + 1 };
}

function rule(lines, at) {
  return isRule(lines[at]) && { type: "rule", end: at + 1 };
}

function quote(lines, at, depth) {
  if (depth >= DEEPEST || !QUOTE.test(lines[at])) return null;
  const end = runEnd(lines, at, (line) => QUOTE.test(line));
  const inner = lines.slice(at, end).map((line) => line.replace(QUOTE, ""));
  return { type: "quote", blocks: parseBlocks(inner, depth + 1), end };
}

function list(lines, at, depth) {
  const marker = depth < DEEPEST && ITEM.exec(lines[at])?.[2];
  if (!marker) return null;
  const items = [];
  let end = at;
  for (let match; (match = ITEM.exec(lines[end] ?? ""));) {
    if (isOrdered(match[2]) !== isOrdered(marker) || isRule(lines[end])) break;
    const [{ length: width }, { length: indent }] = match;
    const first = lines[end].slice(width);
    const next = runEnd(lines, end + 1, (line) => isBlank(line) || indentOf(line) > indent + 1);
    const rest = lines
      .slice(end + 1, next)
      .map((line) => line.slice(Math.min(width, indentOf(line))));
    const box = TASK.exec(first)?.[1];
    items.push({
      checked: box && box !== " ",
      blocks: parseBlocks([first.replace(TASK, ""), ...rest], depth + 1),
    });
    end = next;
  }
  return { type: "list", first: isOrdered(marker) ? parseInt(marker, 10) : null, items, end };
}

function table(lines, at) {
  const alignments = alignmentsAt(lines, at);
  if (!alignments) return null;
  const end = runEnd(lines, at + 2, (line) => line.includes("|"));
  return {
    type: "table",
    alignments,
    head: cellsOf(lines[at]),
    rows: lines.slice(at + 2, end).map(cellsOf),
    end,
  };
}

function paragraph(lines, at) {
  const end = runEnd(lines, at + 1, (line, index) => !isBlank(line) && !interrupts(lines, index));
  return { type: "paragraph", text: lines.slice(at, end).join("\n").trim(), end };
}

const READERS = [code, heading, rule, quote, list, table, paragraph];

/** Each block has its `type`, and the lines that it covers as `start` and `end`. */
export function parseBlocks(lines, depth = 0) {
  const blocks = [];
  for (let at = runEnd(lines, 0, isBlank); at < lines.length;) {
    let block;
    for (const read of READERS) if ((block = read(lines, at, depth))) break;
    block.start = at;
    blocks.push(block);
    at = runEnd(lines, block.end, isBlank);
  }
  return blocks;
}

/**
 * Cut a document into a head of at most `most` characters and the rest, each a document itself.
 * The cut falls between blocks. Where one block is too long, code and tables open again after it.
 */
export function cut(text, most) {
  const afterLast = (separator) => text.lastIndexOf(separator, most - 1) + 1;
  const midPair = text.codePointAt(most - 1) > 0xffff;
  const end =
    [afterLast("\n"), afterLast(" ")].find((at) => at > most / 2) ?? (midPair ? most - 1 : most);
  const lines = text.slice(0, end).split("\n");
  const last = parseBlocks(lines).at(-1);
  if (last?.start) {
    const boundary = lines.slice(0, last.start).join("\n").length + 1;
    return [text.slice(0, boundary), text.slice(boundary)];
  }
  const openingLines =
    last?.end >= lines.length - 1
      ? { code: last.end > lines.length ? 1 : 0, table: 2 }[last.type]
      : 0;
  const opening = lines
    .slice(0, openingLines ?? 0)
    .map((line) => `${line}\n`)
    .join("");
  return [text.slice(0, end), (opening.length < most / 4 ? opening : "") + text.slice(end)];
}
