import gzip
from datetime import UTC, datetime, timedelta

import pytest
from reading.exports import refusal, rows_of, saved

from celltide import read

START = datetime(2026, 3, 11, tzinfo=UTC)
QUARTER = timedelta(minutes=15)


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
