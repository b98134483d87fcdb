"""Patterns for the ways in which times are written, in lower case and with single spaces."""

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
ZONE_HOURS = dict(z=0, utc=0, gmt=0, wet=0, west=1, cet=1, cest=2, eet=2, eest=3)  # noqa: C408

_MONTH = f"(?:{'|'.join(MONTHS)})[a-z]*"
_YEAR = "(?:19|20)[0-9]{2}"
_WEEKDAY = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
# Which of `first`, `middle` and `last` are the year, the month and the day is settled later.
_DATE = (
    rf"(?:{_WEEKDAY})?(?P<first>[0-9]{{1,4}}|{_MONTH})(?P<mark>[-/.年 ]) ?"
    rf"(?P<middle>[0-9]{{1,2}}|{_MONTH})(?:st|nd|rd|th)?[-/.,月 ] ?(?P<last>[0-9]{{1,4}})[.日]?"
)
_CLOCK = (
    r"(?P<hour>[0-9]{1,2})(?:[:.h]?(?P<minute>[0-9]{2})"
    r"(?:[:.]?(?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]+))?)?)?"
    r"(?: ?(?P<half>[ap])\.? ?m\.?)?"
)
_ZONE = (
    rf"(?: ?(?P<zone>{'|'.join(ZONE_HOURS)})?"
    r"(?:(?P<sign>[+-])(?P<zone_hours>[0-9]{1,2}):?(?P<zone_minutes>[0-9]{2})?)?)(?: ?\(?dst\)?)?"
)

WRITTEN = rf"^{_DATE}(?:(?:t|_|,? |,| - | at ){_CLOCK}{_ZONE})?$"
COMPACT = rf"^({_YEAR})([01][0-9])([0-3][0-9])(?:\.0$|[t_. ]?([0-9].*)?$)"  # 202603111400
EPOCH = r"^(?:[0-9]{9,10}|[0-9]{12,13}|[0-9]{15,16}|[0-9]{18,19})(?:\.[0-9]+)?$"
DAY_NUMBER = r"^[3-6][0-9]{4}(?:[.,][0-9]+)?$"  # a spreadsheet's days since 1899-12-30

# A spreadsheet puts a time of day on its first day, and 24:00 on the next.
SHEET_DAY = "(?:1899-12-3[01]|1904-01-01) "
SHEET_24 = "(?:1900-01-01|1904-01-02) 00:00:00"
CLOCK_ALONE = rf"^(?:{SHEET_24}|(?:{SHEET_DAY})?(?=[0-9]+(?::| ?[ap])){_CLOCK}{_ZONE})$"
HOUR_ALONE = r"^(?:h|hour ?)?([0-9]{1,2})(?:\.0|h|时|点| ?[-–~] ?[0-9]{1,2})?$"  # 7, H07, 7-8

_TIME_OF_DAY = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?(?: ?[ap]m)?"
RANGE = (
    rf"^(?P<start>(?:.*?[^0-9:])?(?P<begins>{_TIME_OF_DAY}))(?P<dash> ?[-–—~] ?| to )"
    rf"(?P<end_date>[0-9]+[-/.][0-9]+[-/.][0-9]+[ t])?(?P<ends>{_TIME_OF_DAY})$"
)

YEAR_MONTH = rf"^({_YEAR})[-/年m](0[1-9]|1[0-2]|[1-9]月)月?$"  # 2026-03
MONTH_YEAR = rf"^(0[1-9]|1[0-2]|{_MONTH})[-/. ]({_YEAR})$"  # Mar 2026
MONTH_SHORT_YEAR = rf"^({_MONTH})-([0-9]{{2}})$"  # Mar-26
YEAR_WEEK = rf"^({_YEAR})[- ]?w([0-5][0-9])$"  # 2026-W11
