"""Word count on DuckDB: `on_duckdb.py INPUT FOLDER`. The input's words are parted by single spaces."""

import sys
from pathlib import Path

import duckdb  # type: ignore[import-not-found]

text, folder = sys.argv[1], Path(sys.argv[2])
folder.mkdir()
counts = duckdb.sql(
    """
    SELECT word, count(*) FROM (
        SELECT unnest(string_split(line, ' ')) AS word
        FROM read_csv($text, columns = {line: 'VARCHAR'}, auto_detect = false, header = false, quote = '', delim = '\t')
    ) GROUP BY word ORDER BY word
    """,
    params={"text": text},
)
counts.write_csv(str(folder / "part-0"), sep="\t", header=False)
