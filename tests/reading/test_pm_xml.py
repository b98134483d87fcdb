import gzip
import re
from datetime import UTC, datetime, timedelta

import pytest
from reading.exports import refusal, rows_of, saved

from celltide import read
from celltide.io.formats import pm_xml

START = datetime(2026, 3, 11, tzinfo=UTC)
QUARTER = timedelta(minutes=15)
CELL = "ME=1,Cell=1"


def block(end, value, listed=False, suspect="false", duration="PT900S"):
    ends = (START + end * QUARTER).isoformat()
    names = '<measType p="7">Users</measType><measType p="3">Volume</measType>'
    results = f'<r p="3">{value}</r><r p="7">1</r>'
    if listed:
        names = "<measTypes>Users\n Volume</measTypes>"
        results = f"<measResults>1 {value}</measResults>"
    return (
        f'<measInfo><granPeriod duration="{duration}" endTime="{ends}"/>'
        f'{names}<measValue measObjLdn="Cell=1">{results}<suspect>{suspect}</suspect></measValue>'
        "</measInfo>\n"
    )


def document(*blocks, root="measCollecFile", element="managedElement"):
    data = f'<measData><{element} localDn="ME=1"/>{"".join(blocks)}</measData>'
    return f'<{root} xmlns="urn:x">{data}</{root}>'


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("names", [{}, {"root": "measDataFile", "element": "measEntity"}])
@pytest.mark.parametrize("prefix", ["", "pm:"])
def test_both_standards_and_both_encodings(tmp_path, listed, names, prefix):
    blocks = [block(1, 5, listed), block(2, "NIL", listed), block(3, 6, listed, "true")]
    for name, text in (("a", document(*blocks, **names)), ("b", document(block(4, 7.5, listed)))):
        text = text.replace("<", f"<{prefix}").replace(f"<{prefix}/", f"</{prefix}")
        saved(tmp_path, gzip.compress(text.encode()), f"{name}.xml.gz")
    panel = read(tmp_path, value_col="volume", site_col="element")
    expected = [("ME=1,Cell=1", START, 5), ("ME=1,Cell=1", START + 3 * QUARTER, 7.5)]
    assert panel.to_frame().rows() == expected
    assert (panel.grid.period, panel.sites.to_list()) == (QUARTER, ["ME=1"])


def test_periods_of_two_lengths(tmp_path):
    blocks = [block(4, 8, duration="PT1H"), *(block(end, 1) for end in range(5, 9))]
    path = saved(tmp_path, document(*blocks))
    assert "15min, 1h" in refusal(path, value_col="Volume")
    assert [y for *_, y in rows_of(path, value_col="Volume", freq="1h")] == [8, 4]


@pytest.mark.parametrize(
    ("text", "counter", "words"),
    [
        (document(block(1, 5)), None, "'Volume', 'Users'; choose with `value_col`"),
        (document(block(1, 5)), "Bytes", "its counters are 'Volume', 'Users'"),
        (document(block(1, 5), block(2, "1,2,3")), "Volume", "line 2: '1,2,3'"),
        (document(block(1, "", listed=True)), "Users", "1 results for 2 counters"),
        (document(block(1, 5, duration="soon")), "Volume", "'soon'"),
        (document(block(1, 5))[:-9], "Volume", "not whole"),
        ('<!DOCTYPE a [<!ENTITY b "c">]>' + document(block(1, 5)), "Volume", "entities"),
        ("<html></html>", "Volume", "not a 3GPP"),
    ],
)
def test_refusals(tmp_path, text, counter, words):
    assert words in refusal(saved(tmp_path, text), value_col=counter)


def test_several_counters_and_a_misspelt_one(tmp_path):
    path = saved(tmp_path, document(block(1, 5), block(2, 6, suspect="true"), block(3, 7, True)))
    panel = read(path, value_col=["Volume", "Users"])
    assert [panel.only(name).to_frame()["y"].to_list() for name in panel.names] == [[5, 7], [1, 1]]
    assert "did you mean 'Volume'" in refusal(path, value_col="Volme")
    assert "'Bytes'" in refusal(path, value_col="Volume,Bytes")
    assert read(path, value_col="Users").notes.other_counters == ("Volume",)


@pytest.mark.parametrize("duration", ["PT15M", "P0Y0M0DT0H15M0.000S", "PT0.25H", "900", "PT901S"])
def test_any_spelling_of_a_duration(tmp_path, duration):
    path = saved(tmp_path, document(block(1, 5, duration=duration), block(2, 6)))
    assert rows_of(path, value_col="Volume") == [(CELL, START, 5), (CELL, START + QUARTER, 6)]


@pytest.mark.parametrize("encoding", ["GB2312", "Shift_JIS", "UTF-16", "Big5"])
def test_any_declared_encoding(tmp_path, encoding):
    text = f'<?xml version="1.0" encoding="{encoding}"?>' + document(block(1, 5))
    path = saved(tmp_path, text.replace("Cell=1", "北京"), encoding=encoding)
    assert rows_of(path, value_col="Volume") == [("ME=1,北京", START, 5)]


@pytest.mark.parametrize("duration", ["PT421S", "PT300S"])
def test_a_short_period_after_a_restart_is_a_gap(tmp_path, duration):
    path = saved(tmp_path, document(block(1, 5), block(2, 1, duration=duration), block(3, 7)))
    assert rows_of(path, value_col="Volume") == [(CELL, START, 5), (CELL, START + 2 * QUARTER, 7)]


def test_one_counter_from_two_jobs(tmp_path):
    quarters = [block(end, end) for end in range(1, 8)]
    hours = [block(4, 10, duration="PT1H"), block(8, 26, duration="PT1H")]
    path = saved(tmp_path, document(*quarters, *hours))
    assert [y for *_, y in rows_of(path, value_col="Volume")] == list(range(1, 8))
    assert [y for *_, y in rows_of(path, value_col="Volume", freq="1h")] == [10, 26]


def test_nodes_that_end_on_their_own_seconds(tmp_path):
    for node, seconds in enumerate((-30, 7, 130)):
        blocks = [block(end + seconds / 900, end) for end in (1, 2)]
        saved(tmp_path, document(*blocks).replace("ME=1", f"ME={node}"), f"{node}.xml")
    found = rows_of(tmp_path, value_col="Volume")
    assert [row[1:] for row in found] == [(START, 1), (START + QUARTER, 2)] * 3


@pytest.mark.parametrize(
    ("day", "ends", "timezone"),
    [
        ("03-29", ["01:45:00+01:00", "03:00:00+02:00", "03:15:00+02:00"], None),
        ("03-29", ["01:45:00+01:00", "02:00:00+01:00", "03:15:00+02:00"], None),
        ("03-29", ["01:45:00", "03:00:00", "03:15:00"], "CET"),
        ("03-29", ["01:45:00", "02:00:00", "03:15:00"], "CET"),
        ("10-25", ["02:45:00+02:00", "02:00:00+01:00", "02:15:00+01:00"], None),
    ],
)
def test_periods_across_a_clock_change(tmp_path, day, ends, timezone):
    blocks = [re.sub('endTime="[^"]*', f'endTime="2026-{day}T{end}', block(1, 5)) for end in ends]
    panel = read(saved(tmp_path, document(*blocks)), value_col="Volume", timezone=timezone)
    assert (panel.grid.timezone, panel.values.tolist()) == ("CET", [[5, 5, 5]])
    assert panel.grid.start.astimezone(UTC) == datetime.fromisoformat(f"2026-{day}T00:30Z")


def test_nodes_that_differ_only_in_their_prefix(tmp_path):
    for prefix, element in (("A", "ME=1"), ("B", "ME=1"), ("C", "ME=2")):
        text = document(block(1, 5)).replace("ME=1", element)
        header = f'<fileHeader dnPrefix="{prefix}"/><measData>'
        saved(tmp_path, text.replace("<measData>", header), f"{prefix}.xml")
    panel = read(tmp_path, value_col="Volume", site_col="element")
    assert panel.ids.to_list() == ["A,ME=1,Cell=1", "B,ME=1,Cell=1", "ME=2,Cell=1"]
    assert panel.sites.to_list() == ["A,ME=1", "B,ME=1", "ME=2"]


@pytest.mark.parametrize(("name", "total"), [("Volume", 46), ("pmVolDlQci", 34)])
def test_bins_are_summed_when_asked(tmp_path, name, total):
    path = saved(tmp_path, document(block(1, "2,1,4,9,30")).replace("Volume", name))
    assert f"`value_col='sum({name})'`" in refusal(path, value_col=name)
    assert rows_of(path, value_col=f"sum({name})") == [(CELL, START, total)]


@pytest.mark.parametrize("end", ["20260311001500Z", "202603110015Z", "20260310221500.0-0200"])
@pytest.mark.parametrize("numbered", [False, True])
def test_mdc(tmp_path, end, numbered):
    names, results = "<mt>pmUsers</mt><mt>pmVol</mt>", "<r/><r>{}</r>"
    if numbered:
        names, results = '<mt p="2">pmVol</mt><mt p="1">pmUsers</mt>', '<r p="2">{}</r>'
    text = (
        f'<?xml version="1.0"?><!DOCTYPE mdc SYSTEM "{tmp_path}/broken.dtd"><mdc><mfh><sn>OSS</sn>'
        f"</mfh><md><neid><neun>North</neun><nedn>ME=1</nedn></neid><mi><mts>{end}</mts>"
        f"<gp>900</gp>{names}<mv><moid>Cell=1</moid>{results.format(5)}<sf>FALSE</sf></mv>"
        f"<mv><moid>Cell=2</moid>{results.format(6)}<sf>TRUE</sf></mv></mi></md></mdc>"
    )
    saved(tmp_path, "<!not a DTD, and never opened", "broken.dtd")
    panel = read(saved(tmp_path, text), value_col="pmVol", site_col="element")
    assert (panel.to_frame().rows(), panel.sites.to_list()) == ([(CELL, START, 5)], ["ME=1"])


@pytest.mark.parametrize(
    ("names", "target", "cell", "site"),
    [
        (
            "<DN><![CDATA[PLMN/MRBTS-7/LNCEL-1]]></DN>",
            "PMTarget",
            "PLMN/MRBTS-7/LNCEL-1",
            "PLMN/MRBTS-7",
        ),
        (
            "<baseId>NE-MRBTS-7</baseId><localMoid>DN:LNCEL-1</localMoid></MO><MO><DN>MNC-1</DN>",
            "NE-WBTS_1.0",
            "NE-MRBTS-7,LNCEL-1,MNC-1",
            "NE-MRBTS-7",
        ),
    ],
)
def test_omes(tmp_path, names, target, cell, site):
    setups = [
        f'<PMSetup startTime="2026-03-11T02:{minute}:00.000+02:00:00" interval="15"><PMMOResult>'
        f'<MO>{names}</MO><{target} measurementType="Cell"><M1>4</M1><M2>{minute}</M2></{target}>'
        "</PMMOResult></PMSetup>"
        for minute in ("00", "15")
    ]
    path = saved(tmp_path, f'<OMeS xmlns="pm/cnf">{"".join(setups)}</OMeS>')
    panel = read(path, value_col="M2", site_col="element")
    assert panel.to_frame().rows() == [(cell, START, 0), (cell, START + QUARTER, 15)]
    assert panel.sites.to_list() == [site]
    assert "'M1', 'M2'" in refusal(path)


@pytest.mark.parametrize("piece", [7, 64, 333, 1 << 20])
def test_a_counter_whose_position_changes(tmp_path, monkeypatch, piece):
    monkeypatch.setattr(pm_xml, "_PIECE", piece)
    blocks = [block(end, end).replace('p="3"', f'p="3{end % 3}"') for end in range(1, 9)]
    blocks[4] = blocks[4].replace('p="7"', 'p="31"')
    path = saved(tmp_path, document(*blocks).replace("</r>", "</r>\n"))
    assert [y for *_, y in rows_of(path, value_col="Volume")] == list(range(1, 9))
    path = saved(tmp_path, path.read_text().replace(">8</r>", ">x</r>"))
    assert "line 22: 'x'" in refusal(path, value_col="Volume")
