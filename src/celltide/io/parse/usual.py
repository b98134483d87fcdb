"""What exports usually call their columns: patterns for names as `names.plain` spells them."""

_LABEL = "(name|id|identity|identifier|code|key|label|no|number|dn|ldn)?"
_CELL = (
    "(ln|nr|w|lte|utran|eutran|geran)?(fdd|tdd)?(cell?|celda|cella|cellule|zelle)(fdd|tdd|cu|du)?"
)

UNIQUE_ID = "uniqueid"
CELL = f"{_CELL}{_LABEL}|小区(名称?|编号|标识|id)?|сота"
OBJECT = f"[en]?cgi|[en]ci|(measobj|object|mo|sector|series|item|square|grid|area){_LABEL}|l?dn"
ANY_ID = "id|name"
SITE = f"(site|bs|(ln|mr)?bts|basestation|station|[eg]?nodeb?|[eg]nb|ne|element){_LABEL}"
ID = "|".join((UNIQUE_ID, CELL, OBJECT, ANY_ID, SITE))
# Numbers that name something, and so are no counter and no hour.
OTHER_ID = (
    ".*(cell|sector|carrier|node|nodeb|enb|site|element)(id|no)|sector|carrier"
    "|subnet(work)?(id)?|managedelement|ci|lac|tac|pci|earfcn"
)

START = (
    "(ds|ts|dt|(period|interval)?(start|begin)(date)?(time)?|(date)?time(stamp|interval|key|id)?"
    "|(result|collect|collection|record|report|local|utc|unix|epoch)(date)?time(stamp)?"
    "|epoch|period|datum|zeit(punkt|stempel)?|fecha(hora)?|(开始|起始)?时间|время)(utc|local|ms|s)?"
)
END = "(period|interval)?(end|stop)(date)?(time)?|结束时间"
DATE = "(start)?date(id)?|day|datum|fecha|data|日期|дата"
HOUR = "hour(id|ofday)?|hr|hh|stunde|ora|hora|heure|小时|час"
MINUTE = "min(ute)?(id|ofhour)?|minuto|分钟?"
YEAR_MONTH_DAY = ("year(id)?|yyyy|年", "month(id)?|月", "day(id|ofmonth)?|dd|日")

VALUE = "y|values?|target|(data|total)?(traffic|volume)|load|throughput|payload|usage"
AVAILABILITY = (
    "(lte|[2345]g|nr|l|eutran)?(cell|radionet(work)?|network|site)?avail(ability|able)?"
    "(rate|ratio|r|pct|percent|dur|time|system)?((ex|in)cl(uding)?blu)?|(小区)?可用率"
)
RELIABILITY = (
    "(data)?(reliability|reliable|integrity|completeness)(rate)?|(数据)?(可信度|完整[度率性])"
)
SUSPECT = "(is)?(suspect|unreliable)(flag)?"

# Columns that describe a row, and are neither an id nor a counter.
ASIDE = (
    rf"index|unnamed\d+|row(no|number)?|{RELIABILITY}|{SUSPECT}|lat(itude)?|lon(g|gitude)?|units?"
    "|(query)?granularity(period)?|period(duration)?|duration|status|comments?|notes?|remarks?"
    "|vendor|weekday|dst"
)
