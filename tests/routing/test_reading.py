"""What the built-in words make of prompts. The prompts are model-written and model-labelled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from routing.reading import END_CHARS, read_prompt
from routing.words import fold, phrase, spaced

PROMPTS = {
    "coding": """
        fix the search box in the browser view
        Fix the news feed pagination
        add a search bar to the header
        implement binary search
        why does the browser crash when I open settings?
        refactor the video generation pipeline
        search the codebase for TODO comments
        search for usages of parseConfig
        where is search_index defined
        explain what search.py does
        what calls search()?
        write a script that searches the web for prices
        Search the web for this error and fix the bug
        write unit tests for the subtitle parser
        build the docker image
        create a Docker image for this service and deploy it
        the news page is slow
        rename the browser extension
        review this pull request
        debug the PDF export
        make the search button blue
        find the API for today's weather widget
        generate images for the docs site in CI
        add a button to generate an image
        add subtitles support to the player
        open the browser devtools and see why the login form breaks
        search doesn't return results for accented names
        the search results are sorted wrong
        search is case sensitive, it shouldn't be
        add a latest news section to the homepage
        use the browser cache for avatars
        search for where we set the timeout
        修复浏览器视图里的搜索框
        搜索结果排序不对
        在首页加一个最新新闻的板块
        点击生成图片的按钮没反应
        给播放器加字幕支持
        搜索一下哪里用到了这个常量
        给首页加一个搜索框
        实现新闻列表的分页功能
        重构视频生成模块
        在代码里搜索所有的TODO
        写一个抓取新闻的脚本
        浏览器兼容性有问题
        用二分搜索改写这个查找
        这个函数为什么报错
        优化搜索速度
    """,
    "document": """
        Make a PowerPoint about our quarterly results
        merge these two PDFs
        Convert this report to Word
        turn the notes into a word document
        sum the second column of the Excel sheet
        resize this image to 800 by 600
        crop the team photo
        search the web and put the results in a spreadsheet
        summarise report.pdf
        做一个关于季度业绩的PPT
        帮我做个ＰＤＦ文件
        把这份报告转成Word
        把这张图片裁剪成正方形
        整理一下这个Excel表格
        做几页幻灯片
    """,
    "online": """
        search the web for flights to Lisbon
        Search for a good ramen place
        What's the latest news about Python?
        search online for the Rust release date
        look up the opening hours online
        open the browser and book a table
        generate a photorealistic image of a cat
        create a short video of a sunrise
        add subtitles to this video
        translate this video into French
        any NEWS?
        what is the weather in Oslo
        search for the zip code of Springfield
        search for how to fix a leaky tap
        browse to https://example.test/some_page.php and tell me what it says
        google the opening hours of the Louvre
        generate a logo for my bakery
        could you search for iPhone reviews
        use the browser to check my order status
        what's in the news today?
        帮我搜索上海的酒店
        搜索一下今天的新闻
        上网查一下Python的最新版本
        打开浏览器订一张票
        生成一张猫的图片
        帮我制作一段日出的视频
        给这个视频加上中文字幕
        搜索茅台的股票代码
        明天天气怎么样
    """,
    None: """
        hello
        I want a summary
        reset my password
        research the history of this idea
        what is another word for happy
        that is excellent
        she wants to excel at chess
        good news, everyone
        draft a newsletter
        a prefix and a suffix
        imagine a better plan
        make the image upload resumable
        make the video player responsive
        check whether the service is online
        how does our search work
        search should also match tags
        让搜索支持拼音
        浏览器里白屏了
        字幕解析有乱码
        你好
        总结一下我们的讨论
        请重新闻一下这瓶香水
        介绍一下数字幕墙
    """,
}
LABELLED = [
    (line.strip(), kind) for kind, lines in PROMPTS.items() for line in lines.strip().splitlines()
]


@pytest.mark.parametrize(("prompt", "kind"), LABELLED)
def test_a_prompt_reads_as_its_kind(prompt, kind):
    assert read_prompt(prompt).kind == kind


@given(st.sampled_from(LABELLED), st.sampled_from(["  ", "\t", "\r\n", "\u00a0", "\u3000"]))
def test_spacing_changes_nothing(labelled, space):
    prompt, kind = labelled
    assert read_prompt(space + prompt.replace(" ", space) + space).kind == kind


@given(st.sampled_from(["search", "news", "pdf", "excel", "fix"]), st.text("qxzé7", min_size=1))
def test_a_word_inside_another_is_not_that_word(word, letters):
    assert read_prompt(word).kind is not None
    for longer in (word + letters, letters + word):
        assert read_prompt(longer).kind is None
        assert not phrase(word).search(longer)
        assert spaced(word) not in spaced(longer)


@given(st.text().filter(lambda text: fold(text).split()), st.sampled_from([" ", "\n", "的", "("]))
def test_a_phrase_is_found_as_typed_whatever_it_holds(words, around):
    assert phrase(words).search(fold(around + words + around))


def test_only_the_ends_of_a_long_prompt_are_read():
    pasted = " lorem ipsum" * 100_000
    assert read_prompt(f"search the web{pasted}").kind == "online"
    assert read_prompt(f"{pasted} search the web").kind == "online"
    assert read_prompt(f"{pasted} search the web{pasted}").kind is None
    assert len(read_prompt(pasted).text) <= 2 * END_CHARS + 4


def test_cutting_a_long_prompt_makes_no_new_word():
    for offset in range(12):
        padding = "." * (END_CHARS - offset)
        assert read_prompt(f"{padding}newsletter {padding} research{padding}").kind is None
