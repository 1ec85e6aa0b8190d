"""The Markdown modules, run in the browser under the page's own policy."""

import random

import pytest
from playwright.async_api import expect

from tests.console.browser import IN_BROWSER, button

pytestmark = IN_BROWSER

LOAD = """async () => {
    Object.assign(window, await import("./console/markdown/render.js"));
    Object.assign(window, await import("./console/markdown/blocks.js"));
    Object.assign(window, await import("./console/markdown/inline.js"));
    Object.assign(window, await import("./console/transcript/model.js"));
    window.outline = (node) => {
        if (node.nodeType === Node.TEXT_NODE) return node.data;
        const inner = [...node.childNodes].map(outline).join("");
        if (node.className === "code-bar") return "";
        if (["DIV", "SPAN", "THEAD", "TBODY"].includes(node.tagName)) return inner;
        return `${node.localName}(${inner}${node.href ? `|${node.href}` : ""})`;
    };
}"""
EXAMPLES = {
    "# One\ntext\nmore\n\n---": "h2(One)p(text\nmore)hr()",
    "*a* **b** ***c*** ~~d~~": "p(em(a) strong(b) em(strong(c)) del(d))",
    "**a *b***": "p(strong(a em(b)))",
    "snake_case_name, 2 * 3 * 4, \\*x\\*": "p(snake_case_name, 2 * 3 * 4, *x*)",
    "`a *b*` and ``c`d``": "p(code(a *b*) and code(c`d))",
    "**open `and [half](http": "p(**open `and [half](http)",
    "```py\n# not a heading\n\n<b>": "pre(# not a heading\n\n<b>)",
    "````\n```\n````\nafter": "pre(```)p(after)",
    "- a\n  - b\n- c\n1. d": "ul(li(p(a)ul(li(p(b))))li(p(c)))ol(li(p(d)))",
    "1. a\n\n   ```\n   x\n   ```\n2. b": "ol(li(p(a)pre(x))li(p(b)))",
    "- [x] done": "ul(li(input()p(done)))",
    "> a\n> > b": "blockquote(p(a)blockquote(p(b)))",
    "a | b\n--|:-:\n1 | `x\\|y`": "table(tr(th(a)th(b))tr(td(1)td(code(x|y))))",
    "[*a*](https://e.test/x_(y))": "p(a(em(a)|https://e.test/x_(y)))",
    "(see https://e.test/a_b.)": "p((see a(https://e.test/a_b|https://e.test/a_b).))",
    "[https://a.test](https://b.test)": "p(a(https://a.test|https://b.test/))",
    "[a](JavaScript:x) [b](data:text/html,x) [c](#/users)": "p(a b c)",
    "a\r\n\r\nb": "p(a)p(b)",
}
PIECES = [
    *"*_`[]()|>#-~!\\ \n\n\n",
    "```",
    "**",
    "1. ",
    "- ",
    "  ",
    "word",
    "https://e.test",
    "|-|",
]


@pytest.fixture
def loaded(bridge, visit):
    async def load():
        page = await visit(bridge, token=None)
        await expect(button(page, "Sign in")).to_be_visible()
        await page.evaluate(LOAD)
        return page

    return load


async def test_each_construct_gets_its_elements(loaded):
    page = await loaded()
    drawn = await page.evaluate("(all) => all.map((one) => outline(markdown(one)))", list(EXAMPLES))
    assert dict(zip(EXAMPLES, drawn, strict=True)) == EXAMPLES


async def test_a_streamed_document_always_looks_as_if_it_had_come_at_once(loaded):
    choose = random.Random(7).choices
    documents = [*EXAMPLES, *("".join(choose(PIECES, k=30)) for _ in range(150))]
    check = """(documents) => documents.filter((text) => {
        const growing = new Markdown();
        const starts = [...text].map((_, end) => text.slice(0, end + 1));
        return starts.some((start) => !growing.show(start).isEqualNode(markdown(start)));
    })"""
    assert await (await loaded()).evaluate(check, documents) == []


async def test_a_megabyte_of_any_one_mark_is_read_and_nests_only_so_deep(loaded):
    """Were any of these quadratic, it would take hours."""
    units = ["[", "[](", "![a](b ", "*a ", "*a b* *", "_", "`` ` ", "> ", "- ", " ", "a|\n", "\n"]
    check = """(units) => units.map((unit) => {
        const text = unit.repeat(1e6 / unit.length) + "end";
        const inside = (node) => node.blocks ?? node.items ?? node.children ?? [];
        const depth = (nodes) => nodes.reduce((most, n) => Math.max(most, 1 + depth(inside(n))), 0);
        return Math.max(depth(parseBlocks(text.split("\\n"))), depth(parseInline(text)));
    })"""
    assert max(await (await loaded()).evaluate(check, units)) < 40


async def test_long_text_is_cut_into_items_that_lose_nothing_and_keep_their_kind(loaded):
    lines = [f"line{number} 🙂" for number in range(4000)]
    texts = {
        "p": "\n\n".join(lines),
        "pre": "Intro\n```py\n" + "\n".join(lines) + "\n```\nOutro",
        "td": "| head |\n|---|\n" + "".join(f"| {line} |\n" for line in lines),
        "li": "".join(f"- {line}\n" for line in lines),
    }
    check = """([tag, text]) => {
        const transcript = new Transcript();
        for (let at = 0; at < text.length; at += 777) {
            transcript.add({ type: "delta", turnId: "t", delta: text.slice(at, at + 777) });
        }
        const drawn = transcript.items.map((item) => markdown(item.text));
        const found = drawn.flatMap((element) => [...element.querySelectorAll(tag)]);
        const lines = found.flatMap((element) => element.textContent.split("\\n"));
        return [transcript.items.length, lines.filter(Boolean)];
    }"""
    page = await loaded()
    for case in texts.items():
        items, drawn = await page.evaluate(check, list(case))
        assert items > 4
        assert drawn == lines, case[0]
