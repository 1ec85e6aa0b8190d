"""The built-in words, as regular expressions over folded text with single spaces."""

from routing.words import any_of

# A few words between a verb and its object, within one clause.
_GAP = r"(?: [^ .,;:!?]{1,20}){0,4}? "
_GAP_ZH = r"[^，。；！？,;!?]{0,16}?"

# Longer words and idioms that hold a built-in word without meaning it. They are taken out first.
FALSE_FRIENDS = any_of(
    r"(?:good|bad) news|excel at|how to fix|word for word|update me|price of",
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
        rf"(?:generate|create|draw|make|paint){_GAP}(?:image|picture|illustration|poster)s?",
        rf"image generation|text.to.image|文生图|(?:生成|画){_GAP_ZH}(?:图片|图像|插画|海报)",
    ),
    "video-generator": any_of(
        rf"(?:generate|create|make){_GAP}videos?|video generation|(?:text|image).to.video",
        rf"[文图]生视频|(?:生成|制作){_GAP_ZH}视频",
    ),
    "video-translator": any_of(
        rf"(?:add|generate|create|translate){_GAP}subtitles|(?:translate|dub){_GAP}videos?",
        rf"(?:加|配|生成|翻译){_GAP_ZH}字幕|视频翻译|翻译{_GAP_ZH}视频",
    ),
    "browser-automation": any_of(
        r"(?:open|use|using|with) (?:a |the |my )?browser|browse (?:to|the web)|browser automation",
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
    r"search (?:on )?(?:the )?(?:web|internet|net)|(?:a|do a|run a) web search|google (?:for|it)",
    rf"(?:search|look|find|check|research){_GAP}(?:online|on the web|on the internet)",
    rf"(?:latest|today.s|recent|breaking){_GAP}(?:news|headlines)|news (?:about|on|from)",
    r"[上联]网(?:搜|查|找)|网上(?:搜|查|找)|(?:百度|谷歌)一下",
    rf"(?:今天|今日|最新|最近){_GAP_ZH}(?:新闻|资讯)",
)

# Talk of software, which outweighs a lone word such as "search" or "browser".
SOFTWARE = any_of(
    r"code|repo|repository|git|commits?|branch|functions?|methods?|class|variables?|modules?",
    r"tests?|api|endpoints?|components?|database|sql|regex|css|html|json|yaml|config|todos?|grep",
    r"python|javascript|typescript|java|rust|golang|react|vue|frontend|backend|algorithm|parser",
    r"files?|folder|directory|project|logs?|readme|usages?|crash(?:es)?|exceptions?|broken|slow",
    r"add|remove|rename|change|update|rewrite|optimi[sz]e|speed up|improve|build|compile|deploy",
    r"(?:binary|linear|fuzzy|full.text|depth.first|breadth.first) search|search and replace",
    r"(?:search|browser|news) (?:box|bar|field|button|view|page|index|feature|extension|feed)",
    r"仓库|项目|文件|目录|日志|接口|组件|模块|变量|数据库|前端|后端|算法|脚本|测试|部署|样式|按钮",
    r"修改|优化|删除|重命名|崩溃|兼容|功能|页面|搜索[框栏树]|(?:二分|全文|模糊|优先)搜索",
    r"浏览器(?:插件|扩展)",
)

# Online work, if nothing else is said.
ONLINE_HINTS = any_of(
    r"search|browse|browser|news|headlines|weather|subtitles?",
    r"搜索|搜一下|浏览器|新闻|资讯|天气|字幕",
)
