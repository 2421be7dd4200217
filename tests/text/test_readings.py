from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentreach.text.contacts import find_emails, find_phones, read_email, read_phone
from agentreach.text.dates import find_dates, find_datetimes, find_times, read_date, read_datetime, read_time
from agentreach.text.numbers import find_amounts, read_amount
from agentreach.text.reading import Unreadable

WEDNESDAY = datetime(2026, 3, 4, 10, 0, tzinfo=ZoneInfo("America/New_York"))
READERS = {
    "date": lambda text: read_date(text, WEDNESDAY.date()).isoformat(),
    "time": lambda text: read_time(text).isoformat(),
    "moment": lambda text: read_datetime(text, WEDNESDAY).isoformat(),
    "phone": read_phone,
    "chinese phone": lambda text: read_phone(text, "cn"),
    "email": read_email,
    "amount": lambda text: str(read_amount(text).value),
}


@pytest.mark.parametrize(
    ("kind", "meaning", "texts"),
    [
        (
            "date",
            "2026-03-09",
            "2026年3月9日|二〇二六年三月九号|２０２６/３/９|20260309|March 9th, 2026|9 Mar 2026|3月9日",
        ),
        ("date", "2026-03-09", "下周一|next Monday|Monday|五天后|in 5 days|本月9号|Monday, the 9th of March"),
        ("date", "2026-03-06", "后天|the day after tomorrow|this Friday|这周五|two days from now"),
        ("date", "2026-02-25", "a week ago|上周三|last Wednesday|25/02/2026|02/25/2026|7天前"),
        ("date", "2027-03-04", "明年3月4日|in 12 months|一年后"),
        ("time", "15:30:00", "15:30|3:30 PM|下午三点半|下午3:30|15点30分"),
        ("time", "00:05:00", "12:05am|凌晨12点零五分|0:05"),
        ("time", "12:00:00", "noon|12pm|中午12点"),
        (
            "moment",
            "2026-03-05T15:00:00-05:00",
            "明天下午3点|tomorrow at 3pm|3 p.m. tomorrow|2026-03-05T15:00|March 5 3pm",
        ),
        ("moment", "2026-03-05T20:00:00+08:00", "2026-03-05 20:00 +0800|明晚8点 UTC+08:00"),
        ("moment", "2026-03-04T10:30:00-05:00", "半小时后|in 30 minutes|in half an hour"),
        ("moment", "2026-03-09T11:00:00-04:00", "in 120 hours"),
        ("phone", "+14155550123", "+1 (415) 555-0123|tel:+1.415.555.0123"),
        ("phone", "13800138000", "138-0013-8000"),
        ("chinese phone", "+8613800138000", "138 0013 8000|0086 13800138000|＋８６１３８００１３８０００"),
        ("email", "Ann@example.com", " Ann@Example.COM |Ann Lee <Ann@example.com>|mailto:Ann＠example.com"),
        ("amount", "1234.50", "$1,234.50|1.234,50 €|￥１２３４．５０|一千二百三十四块五|1 234,50|USD 1234.50"),
        ("amount", "25000", "2.5万元|两万五|25k|贰万伍仟元整"),
        ("amount", "-305", "-$305|$-305|-三百零五"),
    ],
)
def test_every_way_to_write_a_value_gives_the_same_one(kind, meaning, texts):
    assert {text: READERS[kind](text) for text in texts.split("|")} == dict.fromkeys(texts.split("|"), meaning)


@pytest.mark.parametrize(
    ("kind", "reason", "texts"),
    [
        ("date", "2026-05-06 or 2026-06-05", "05/06/2026|5.6.2026"),
        ("date", "ambiguous", "next Friday|last Monday|Wednesday|12月1日|01/02/03"),
        ("date", "not a Friday", "Friday, March 9"),
        ("date", "no such day", "2025-13-01|2026-02-30|13/13/2026|in 99999 years"),
        ("date", "one day", "next week|March 2026|soon|26年3月9日|明天下午3点"),
        ("time", "before or after noon", "3点|3:30"),
        ("time", "no such time", "25:00|13am|晚上12点|10:61"),
        ("moment", "clocks change", "2026-03-08 02:30|2026-11-01 01:30"),
        ("moment", "both a day and a time", "tomorrow|3pm|tomorrow 3pm PST"),
        ("phone", "country", "+1 415 555|+999 1234567|call me|555-0123 x4"),
        ("email", "one email", "a@b|a@x.com, b@x.com|a..b@x.com"),
        ("amount", "digits", "€1.234|1,2345|about 5|5-10|$5 EUR|三四百|5m"),
    ],
)
def test_a_text_with_no_single_meaning_is_refused_with_the_reason(kind, reason, texts):
    for text in texts.split("|"):
        with pytest.raises(Unreadable, match=reason):
            READERS[kind](text)


def test_values_are_found_inside_a_sentence():
    sentence = "订单A-2026-1-1明天下午3点退￥1,200.50和三十元给13800138000，or mail ann@example.com by March 9, 2026."
    found = [
        [span.text for span in find(sentence)]
        for find in (find_dates, find_times, find_datetimes, find_amounts, find_phones, find_emails)
    ]
    assert found == [
        ["明天", "March 9, 2026"],
        ["下午3点"],
        ["明天下午3点"],
        ["￥1,200.50", "三十元"],
        ["13800138000"],
        ["ann@example.com"],
    ]


@given(
    st.lists(
        st.sampled_from([*"0129十两零万亿年月日点半后天块:-/., +$", "in ", " days", "pm", "2026", "小时"]), max_size=8
    )
)
def test_a_reader_fails_in_no_other_way(parts):
    for read in READERS.values():
        with suppress(Unreadable):
            assert isinstance(read("".join(parts)), str)
