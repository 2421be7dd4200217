"""The English and Chinese words that digests recognise in a question, and the field names that those words suggest."""

import re


def _any_of(english: str, chinese: str = "") -> re.Pattern[str]:
    return re.compile("|".join([rf"\b(?:{'|'.join(english.split())})\b", *chinese.split()]), re.IGNORECASE)


FILLER = frozenset(
    re.findall(
        r"\w+",
        "what which who whose when where why how, many much most least there, is are was were be been, "
        "do does did have has had can could should would will, the a an this that these those it its one ones, "
        "i me my we our you they them their, of in on at to for from by with about into than as and or not no, "
        "any all each every some still ever anything please show tell give list find get s t",
    )
)
CHINESE_FILLER = re.compile("多少|什么|怎么样?|如何|哪[些个里一]?|请问|一共|[的了吗呢是]")

COUNTING = _any_of(
    r"how\smany count number\sof total sum average mean(?=\s\w) distinct unique common breakdown distribution "
    "often per",
    "多少[个条次篇首种项家人名]? 几[个条次篇首种项] 数量 总 平均 分布 最多 最少",
)
SUPERLATIVE = _any_of(
    r"most top max maximum peak last best worst recent recently "
    r"(?!(?:request|interest|manifest|digest|ingest|suggest|forest|invest|contest|pytest|honest)\b)\w{3,}est",
    "最",
)
LOWEST = _any_of(
    "least fewest min minimum bottom first lowest smallest shortest earliest oldest cheapest fastest quickest",
    "最[少小低短早旧快] 最便宜",
)
_TROUBLE = (
    *("error", "exception", "fail", "fatal", "panic", "critical", "traceback", "denied", "refused", "timed out"),
    *("warn", "错误", "失败", "异常"),
)

_NUMBERS = {"two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8, "nine": 9, "ten": 10}
_NUMBER = rf"\d\d?|{'|'.join(_NUMBERS)}"
RANK_SIZE = re.compile(
    rf"\b(?:top|bottom|first|last)\s+({_NUMBER})\b|\b({_NUMBER})(?=\s+(?:most|least|\w+est)\b)|\b({'|'.join(_NUMBERS)})\b",
    re.IGNORECASE,
)

# A question seldom uses the word that a program has for the same quantity.
_FIELDS_FOR = {
    _any_of(
        r"slow\w* fast\w* quick\w* long longest took", "耗时 慢 快"
    ): "duration time latency elapsed ms seconds millis",
    _any_of(
        r"when latest last newest oldest earliest recent\w*", "时候 时间 日期 最新 最近 最早"
    ): "date timestamp time created updated at",
    _any_of(r"big\w* large\w* small\w* space", "大小"): "size bytes length",
    _any_of(r"cheap\w* expensive cost\w* spen[dt] paid", "价 贵 便宜 金额"): "price cost amount total",
    _any_of("who whose", "谁 作者"): "author user owner login assignee",
    _any_of("where", "哪里 地址"): "location place address city region",
    _any_of("why", "为什么 原因"): "reason message error cause",
    _any_of("status state", "状态"): "status state phase",
}


def mentions_error(text: str) -> bool:
    """Returns whether the text has a word that suggests an error or a warning."""
    # This is several times faster than one pattern with these alternatives.
    return any(map(text.lower().__contains__, _TROUBLE))


def places(question: str) -> int:
    """Returns how many of the highest or lowest values to show: the number that the question asks for, or
    at least 3.
    """
    found = RANK_SIZE.search(question)
    size = found[found.lastindex or 0].lower() if found else "0"
    return max(_NUMBERS.get(size) or int(size), 3)


def related(question: str) -> dict[str, str]:
    """Returns the words that a relevant field's name may have, each with the word of the question that suggests it."""
    cues = ((cue.search(question), fields) for cue, fields in _FIELDS_FOR.items())
    return {field: found[0].lower() for found, fields in cues if found for field in fields.split()}
