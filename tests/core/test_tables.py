from corpora.core.tables import table_lines

ROWS = [("name", "tokens", ""), ("日本語", "5", "capped")]


def test_columns_line_up_in_a_terminal():
    assert table_lines(ROWS) == ["name    tokens", "日本語  5       capped"]
    assert table_lines(ROWS, numeric=True) == ["name    tokens", "日本語       5  capped"]
