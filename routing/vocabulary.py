"""The built-in words, as regular expressions over folded text with single spaces."""

from routing.words import any_of

# A few words between a verb and its object, within one clause.
_GAP = r"(?: [^ .,;:!?]{1,20}){0,4}? "
_GAP_ZH = r"[^，。；！？,;!?]{0,16}?"
# The noun before it ends its phrase: "a video of a dog", but not "a video player".
_LAST = r"(?= ?[^ a-z]|$| (?:of|about|for|from|with|in|into|on|to|that|showing|where|and|please)\b)"
# The prompt opens here, but for politeness. Further in, the same words tend to describe a feature.
_ASK = r"^(?:(?:please|(?:can|could|would) you|help me),? ){0,2}"
_ASK_ZH = r"^(?:请|麻烦|你|帮我|给我){0,3}"
# Subjects that no repository holds.
_WORLD = (
    r"news|headlines|weather|flights|hotels|restaurants|recipes|reviews|prices|tickets"
    r"|opening hours|near me|cheap(?:est)?"
)
_WORLD_ZH = r"新闻|资讯|天气|酒店|机票|航班|餐厅|股价|汇率|附近"

# Longer words and idioms that hold a built-in word without meaning it. They are taken out first.
FALSE_FRIENDS = any_of(
    r"(?:good|bad) news|excel at|how to fix|word for word|update me|(?:is|are|back) online",
    r"(?:zip|postal|area|promo|discount|coupon|qr|dress|country) codes?|test (?:drive|match)",
    r"(?:docker|container|disk|base) images?",
    r"(?:股票|基金|邮政|优惠|机场|国家)代码|[重创崭]新闻|最新闻名|数字幕[墙后]|[代发]表格[外式]",
)

# Skills for files on this machine, by id.
DOCUMENT_SKILLS = {
    "pptx": any_of(r"powerpoint|pptx?|slide decks?|slides|幻灯片|演示文稿"),
    "docx": any_of(
        r"docx|word (?:docs?|documents?|files?|reports?)|(?:microsoft|ms|to|into) word",
        r"word ?(?:文档|文件|格式)|(?<=[成为])word",
    ),
    "xlsx": any_of(r"excel|xlsx?|spreadsheets?|电子表格|工作表|工作簿"),
    "pdf": any_of(r"pdfs?"),
    "image-resizer": any_of(
        rf"(?:resize|crop|compress|shrink){_GAP}(?:image|photo|picture|screenshot|png|jpe?g)s?",
        rf"(?:裁剪|缩放|压缩){_GAP_ZH}(?:图片|照片|图像)|(?:图片|照片){_GAP_ZH}(?:裁剪|缩放|压缩|尺寸)",
    ),
}

# Skills that need the network, by id.
ONLINE_SKILLS = {
    "image-cog": any_of(
        rf"(?:generate|create|draw|make|paint){_GAP}(?:image|picture|illustration|logo)s?{_LAST}",
        rf"image generation|text.to.image|文生图|(?:生成|画){_GAP_ZH}(?:图片|图像|插画|海报)",
    ),
    "video-generator": any_of(
        rf"(?:generate|create|make){_GAP}videos?{_LAST}|video generation|(?:text|image).to.video",
        rf"[文图]生视频|(?:生成|制作){_GAP_ZH}视频",
    ),
    "video-translator": any_of(
        rf"(?:add|generate|create|translate){_GAP}subtitles{_LAST}",
        rf"(?:translate|dub){_GAP}videos?{_LAST}",
        rf"(?:加|配|生成|翻译){_GAP_ZH}字幕|视频翻译|翻译{_GAP_ZH}视频",
    ),
    "browser-automation": any_of(
        rf"(?:open|use|using|with) (?:a |the |my )?browser{_LAST}",
        r"browse (?:to|the web)|browser automation",
        r"(?:打开|用)浏览器|浏览器自动化|(?:打开|浏览|访问)(?:一下|这个)?(?:网页|网站|官网)",
    ),
}

# Work on code, whatever else the prompt says.
CODING = any_of(
    r"fix|fixing|debug|debugging|refactor|refactoring|implement|reimplement|lint|rebase|bugs?",
    r"codebase|(?:the|this|my|our|source|write) code|code review|pull request|merge conflicts?",
    r"(?:unit|integration|e2e|failing|flaky) tests?|stack ?trace|traceback|segfault|```",
    rf"(?:write|add|create|build){_GAP}(?:function|script|test|endpoint|component|module|cli)s?",
    r"修复|调试|重构|代码|源码|单元测试|测试用例|编译|报错|函数|合并冲突",
    rf"(?:实现|开发|添加|增加|新增){_GAP_ZH}(?:功能|接口|组件|模块|页面)|写{_GAP_ZH}(?:脚本|程序|测试)",
)

# Plainly a request to go online, even if its subject is software.
ONLINE = any_of(
    r"search (?:on )?(?:the )?(?:web|internet|net)|(?:do|run) a web search|^google (?:for|it|the)",
    rf"{_ASK}(?:search|look|check|research) (?:online|on the web|on the internet)",
    rf"{_ASK}(?:look up|search for|research) [^.,;:!?]{{1,60}} (?:online|on the web)[.?!]?$",
    r"news about",
    r"[上联]网(?:搜|查|找)|网上(?:搜|查|找)|(?:百度|谷歌)一下",
)

# Parts of a program. With one of these, "generate an image" describes a feature.
PROGRAM_PARTS = any_of(
    r"buttons?|components?|widgets?|endpoints?|handlers?|dialogs?|modal|dropdown|sidebar|navbar",
    r"homepage|home page|ui|ci|devtools|cache|pipeline|frontend|backend|repo|repository",
    r"(?:search|browser|news) (?:box|bar|field|view|page|index|feature|extension|feed|section)",
    r"按钮|组件|模块|接口|首页|板块|播放器|前端|后端|仓库|搜索[框栏树]|浏览器(?:插件|扩展)",
)

NEWS = any_of(
    rf"{_ASK}(?:what|any|(?:tell|give|get|show) me|summari[sz]e|find|(?:the )?(?:latest|today.s))"
    rf"[^.,;:!?]{{0,30}}?(?:news|headlines){_LAST}",
    rf"{_ASK_ZH}(?:搜索|搜|查|看看)?(?:一下)?(?:今天|今日|最新|最近){_GAP_ZH}(?:新闻|资讯)",
)

# How a prompt must open for one of `ONLINE_SKILLS` to be a request, and not a feature.
ORDER = any_of(
    rf"{_ASK}(?:generate|create|draw|make|paint) (?:me )?(?:an?|some|two|three|\d+)(?= )",
    rf"{_ASK}(?:translate|dub|browse to|(?:open|use) (?:a |the |my )?browser (?:and|to))",
    rf"{_ASK}(?:add|generate|create){_GAP}subtitles (?:to|for){_GAP}(?:video|clip|film|movie)",
    rf"{_ASK_ZH}(?:生成|画|制作|翻译|(?:打开|用)浏览器|[给把]这[个段]视频)",
)

# Talk of software, which outweighs a lone word such as "search" or "browser".
SOFTWARE = any_of(
    r"code|git|commits?|branch|functions?|methods?|class|variables?|constants?|modules?|tests?",
    r"api|database|sql|regex|css|html|json|yaml|config|todos?|grep|algorithm|parser|query",
    r"python|javascript|typescript|java|rust|golang|react|vue|files?|folder|directory|project",
    r"logs?|readme|usages?|where we|crash(?:es)?|exceptions?|errors?|broken|breaks|fails|slow",
    r"wrong|(?:doesn|isn|shouldn|won).t|(?:does|is|should) not|console",
    r"add|remove|rename|change|update|rewrite|optimi[sz]e|speed up|improve|build|compile|deploy",
    r"(?:binary|linear|fuzzy|full.text|depth.first|breadth.first) search|search and replace",
    r"项目|文件|目录|日志|[变常]量|数据库|算法|脚本|测试|部署|样式|功能|页面|调用|用到",
    r"修改|优化|删除|重命名|崩溃|兼容|不对|没反应|失败|(?:二分|全文|模糊|优先)搜索|搜索结果",
)

# Online work, if nothing else is said.
ONLINE_HINTS = any_of(
    # Alone, as in the name of a skill.
    r"^(?:web )?(?:search|browser|news|weather|subtitles?|搜索|浏览器|新闻|天气|字幕)$",
    rf"{_ASK}(?:search|look up)(?= )[^.;:!?]{{0,60}}?(?:{_WORLD}){_LAST}",
    rf"{_ASK}(?:what|how)(?:.s| is| will) (?:the weather|in the news)",
    rf"{_ASK_ZH}(?:搜索|搜|查){_GAP_ZH}(?:{_WORLD_ZH})(?=\W|$)|天气(?:怎么样|如何)",
)

# With no sign of the web, a search is a search of the files.
SEARCH = any_of(r"search|browse|搜索|搜一下")
