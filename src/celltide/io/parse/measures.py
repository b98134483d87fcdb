"""What a counter's name and unit say about it."""

import re

from celltide.core.counters import Kind
from celltide.io.parse import usual
from celltide.io.parse.names import words

UNNAMED = "y"

# The patterns are for names as `words` spells them. The first that fits decides.
_KINDS = (
    (
        Kind.CUMULATIVE,
        r"\b(cumul\w*|accumulated|running total|since (boot|reset|start))\b|累计"
        r"|\bif (hc ?)?(in|out) (octets|\w*cast pkts)\b|\b(bytes|packets|octets) total$",
    ),
    (Kind.PERCENT, r"%|％|\b(percent(age)?|pct|perc|prozent)\b"),
    (Kind.LEVEL, r"(\b|\d)[kmgt]?i?(b|bits?|bytes?) ?(/ ?s(ec)?|ps|per sec(ond)?)\b|бит/с"),
    (Kind.VOLUME, r"\b([kmgt]i? ?b|[kmgt]? ?(bytes?|bits?)|octets|vol|volume|payload)\b"),
    (
        Kind.PERCENT,
        r"\b(util\w*|occupancy|availability|ratio|cssr|dcr|bler|auslastung|prb usage|prb tot)\b"
        r"|\b(succ\w*|drop|fail\w*|loss|block\w*|error) rate\b|利用率|占用率|成功率|可用率",
    ),
    (Kind.VOLUME, r"\b(att|attempts?|succ|success|requests?|estab|fail\w*|samp|samples)\b|次数"),
    (
        Kind.LEVEL,
        r"\b(users?|ues?|subs|subscribers?|rnti|conn (mean|max|lev)|connected|prbs?|rbs?|load\d?"
        r"|throughput|thp|thpt|thrp|tput|(bit ?)?rate|speed|erl|erlangs?|avg|average|mean|max"
        r"|maximum|peak|cqi|sinr|rssi|rsrp|dbm?|latency|delay|power|watts?|kw|temperature"
        r"|usuarios|utenti|nutzer)\b|用户|速率|平均|最大|абонент|пользовател|скорость",
    ),
)
_TRAFFIC = r"\b(traffic|vol|volume|payload|bytes?|octets|[kmgt]b)\b|流量|трафик|m8012 ?c(19|20)\b"
_LOAD = r"\b(thp|throughput|prbs?|users?|ues?|conn (mean|max)|load|erl|erlangs?)\b"


def kind_of(name: str) -> Kind:
    """The kind that a counter's name and unit suggest. One that suggests nothing is a volume."""
    spelled = words(name.replace("％", "%"))
    return next((kind for kind, pattern in _KINDS if re.search(pattern, spelled)), Kind.VOLUME)


def traffic_first(names: list[str]) -> list[str]:
    """`names` with volumes of traffic first, then loads and users, and otherwise in order."""

    def rank(name: str) -> tuple[bool, bool, bool]:
        is_traffic = bool(re.search(_TRAFFIC, words(name)))
        is_load = bool(re.search(_LOAD, words(name)))
        return not (is_traffic and kind_of(name).adds_over_periods), not is_traffic, not is_load

    return sorted(names, key=rank)


def same_measure(one: str, other: str) -> bool:
    """Whether two names can be taken for the same quantity, in the same unit."""
    spelled = {re.sub(r"[^\w%]|_", "", name.casefold()) for name in (one, other)}
    return len(spelled) == 1 or all(re.fullmatch(usual.VALUE, name) for name in spelled)
