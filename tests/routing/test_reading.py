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
        how does our search work
        search should also match tags
        让搜索支持拼音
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
        明天天气怎么样
        Search the web for the best CRM for dentists
        search online for train times to Ghent
        Look up the euro exchange rate online
        What's the weather in Lima tomorrow?
        What are today's headlines?
        Give me the latest news on the election
        Generate an image of a lighthouse at dusk
        Draw a picture of a fox
        Make a video of waves at sunset
        Translate this video into German
        Open the browser and renew my library books
        Google the capital of Bhutan
        Search for cheap hotels in Rome
        Search for reviews of the Pixel 9
        上网查一下明天的航班
        今天有什么新闻
        北京明天天气怎么样
        生成一张海边日落的图片
        帮我搜索附近的餐厅
        给这段视频配上英文字幕
        Search the internet for visa rules for Japan
        What's in the news about the strike?
        search latest news
        Search for flights from Oslo to Rome
        Please generate an image of a red bicycle
        How is the weather in Cairo?
        use browser to search the latest AI news
        搜索最新的AI新闻
        帮我画一张小狗的图片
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
        浏览器里白屏了
        字幕解析有乱码
        你好
        总结一下我们的讨论
        请重新闻一下这瓶香水
        介绍一下数字幕墙
    """,
}
# Work on a project, in words that are also used of online work. Not all read as coding.
PROJECT_WORK = """
    Search for every place that opens a socket
    Search for hardcoded passwords
    search for anything that still imports lodash
    Search for callers of the retry helper
    Search for memory leaks in the worker pool
    Please search and tell me who acquires the lock first
    Browse through the auth package and summarise it
    Search for deprecated pandas calls
    I need to search by email as well as by name
    Users want to search their past orders
    Allow admins to browse archived invoices
    Why is the session cookie missing in the browser?
    The date picker renders off screen in the browser
    Make it work in the browser
    Run the app and open the browser
    Cache the weather for ten minutes
    Show the weather in Celsius by default
    Paginate the news
    Sort the news from newest to oldest
    Truncate long headlines to two lines
    Parse the subtitles into cues
    Make the image fill its container
    Make the logo bigger
    Make the logo link to the dashboard
    Draw the image on the canvas after it loads
    Make the video in the hero autoplay muted
    Check that the worker comes online after a restart
    Find out why users show as online after logout
    Find where the online flag is set
    Check the layout on the web and on iOS
    Look at how we detect that a peer is online
    Create a migration that adds a logo to organisations
    Show the latest news on the dashboard
    Find the race in the scheduler
    What does the session reaper do?
    搜索所有打开socket的地方
    搜索一下有没有硬编码的密码
    在浏览器里点登录会白屏
    搜索的时候要忽略大小写
    把天气缓存十分钟
    用户上传后生成缩略图片
    打开网页的时候很卡
    首屏只显示三条新闻
    搜索谁持有这把锁
    Search for unchecked casts
    Go through the importer and search for off-by-one mistakes
    Let guests browse without signing in
    The tooltip flickers in my browser
    Make the picture on the profile round
    Create a logo upload form
    Make the images load lazily
    Hide the weather when location is denied
    Find why the device never goes online
    Check the online status badge
    Store the news in Postgres
    Add subtitles to the cards
    Mock the latest news in the storybook story
    Open the browser on port 3000 after startup
    搜索所有没关闭的连接
    天气卡片在小屏上错位
    在浏览器中滚动会抖动
    让用户可以生成分享图片
    Look for a cleaner way to do the handshake
    Search for duplicated date formatting
    Could you search for uses of eval?
    Search the monorepo for leftover print statements
    Nothing renders in the browser after the upgrade
    Browse the migrations and tell me which one drops the column
    We should let people search by tag
    Wire the weather into the status line
    Group the headlines by source
    Make the logo in the footer smaller
    Check whether replicas stay online during failover
    Find out what marks a driver as online
    Strip the subtitles from the ffmpeg output
    Translate the video settings screen
    搜索一下谁在写这张表
    浏览器控制台一直有警告
"""
# Known misses. These are online work, and go to an agent.
MISSED_ONLINE_WORK = """
    Search for a good ramen place
    search for the zip code of Springfield
    search for how to fix a leaky tap
    搜索茅台的股票代码
    I'd like you to create a picture of a dragon
    Find me the cheapest laptop online
    Search for the population of Chile
"""
# Known misses. These are work on a project, and go to a gateway.
MISSED_PROJECT_WORK = """
    Create an image from the Dockerfile
    Generate an image for each product at startup
    Search for whatever sets the prices to zero
    Create an image for the staging runner
    Generate a thumbnail image for every upload
    What populates the news in the digest email?
    生成图片的时候内存涨得很快
"""


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


def read_as_online(text):
    return [prompt for prompt in lines(text) if read_prompt(prompt).kind == "online"]


LABELLED = [(prompt, kind) for kind, text in PROMPTS.items() for prompt in lines(text)]


def test_work_on_a_project_is_not_online_work():
    assert read_as_online(PROJECT_WORK) == []


def test_the_known_misses_are_still_missed():
    """When one is put right, move it to the prompts of its true kind."""
    assert read_as_online(MISSED_ONLINE_WORK) == []
    assert read_as_online(MISSED_PROJECT_WORK) == lines(MISSED_PROJECT_WORK)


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
