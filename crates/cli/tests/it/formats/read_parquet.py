"""Prints, as JSON, what DuckDB and pyarrow find in the Parquet files that match a pattern."""

import glob
import json
import sys

import duckdb
import pyarrow.parquet


def main(pattern: str, query: str) -> None:
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    database.execute("SET TimeZone = 'UTC'")
    database.read_parquet(pattern).create_view("batch")
    files = [pyarrow.parquet.ParquetFile(path) for path in sorted(glob.glob(pattern))]
    groups = [file.metadata.row_group(i) for file in files for i in range(file.num_row_groups)]
    seqs = [group.column(1) for group in groups]
    found = {
        "rows": [row[0] for row in database.execute(query).fetchall()],
        "types": {row[0]: row[1] for row in database.execute("DESCRIBE batch").fetchall()},
        "arrow_rows": sum(file.read().num_rows for file in files),
        "seq_ranges": [[seq.statistics.min, seq.statistics.max] for seq in seqs],
        "compression": sorted({seq.compression for seq in seqs}),
    }
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
