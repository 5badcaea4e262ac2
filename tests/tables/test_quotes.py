"""Quotes that are text, and those that enclose it."""

import pytest

from slopewise.errors import InvalidInputError
from slopewise.tables.formats import delimited

ITEMS = ["Bolt", '"Big box', "Nut", "Tape", 'Pipe 12"', "Rope"]
STOCK = "id,item,price\n" + "".join(f"{n},{item},{n + 4}\n" for n, item in enumerate(ITEMS, 1))


def test_two_stray_quotes_swallow_no_rows(upload, score):
    with pytest.raises(InvalidInputError, match=r"line 3 closes on line 6.*`quoting`"):
        upload(STOCK)
    table = upload(STOCK, quoting=False)
    assert (table["item"], table["price"]) == (ITEMS, [5, 6, 7, 8, 9, 10])
    assert score(table, STOCK)[0].frame.rows == 6
    assert upload(STOCK, quoting=True).info.rows == 3


@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize("text", ["12 Main St\nSpringfield, IL", 'say ""a""\n\nb, c'])
def test_a_value_of_several_lines_is_one_value(upload, delimiter, text):
    table = upload(f'n{delimiter}note\n1{delimiter}"{text}"\n2{delimiter}plain\n')
    assert table["note"] == [text.replace('""', '"'), "plain"]


@pytest.mark.parametrize("chunk", [50, 10**6])
@pytest.mark.parametrize("odd", [['"Hi there'], ['"Hi" he said', '"ok"'], ['"Hi', "so", '12"']])
def test_each_line_of_tab_separated_messages_is_a_row(upload, monkeypatch, chunk, odd):
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", chunk)
    messages = [*(f"See you, friend {n}; bye" for n in range(70)), *odd, "The end"]
    labels = ["spam" if n % 5 == 4 else "ham" for n in range(len(messages))]
    table = upload("".join(f"{a}\t{b}\r\n" for a, b in zip(labels, messages, strict=True)))
    assert (table["column_1"], table["column_2"]) == (labels, messages)
    assert (table.info.read_as.quoting, table.codes) == (False, [])


def test_columns_lined_up_with_spaces_and_a_tab_before_the_last(upload, score):
    names = ["chevy s-10", "buick, the big one", "ford"] * 3
    content = "".join(f'{n}.0   8   ?    350{n}.  70\t"{name}"\n' for n, name in enumerate(names))
    table = upload(content)
    assert (len(table.types), table["column_6"]) == (6, names)
    assert score(table, content)[0].frame.rows == 9
