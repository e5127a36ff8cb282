"""Stands in for DuckDB's shell: `-init FILE` starts a database with that file, and `-c SQL` queries it.

Each query prints a line of JSON: its names, types and rows as text, or its error.
"""

import json
import sys
from pathlib import Path

import duckdb


def answer(database: duckdb.DuckDBPyConnection, query: str) -> dict[str, object]:
    try:
        columns = database.execute(f"DESCRIBE {query}").fetchall()
        rows = database.execute(f"SELECT COLUMNS(*)::VARCHAR FROM ({query})").fetchall()
    except duckdb.Error as error:
        return {"error": str(error)}
    return {"names": [c[0] for c in columns], "types": [c[1] for c in columns], "rows": rows}


def main(arguments: list[str]) -> None:
    for option, value in zip(arguments[::2], arguments[1::2]):
        if option == "-init":
            database = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
            database.execute("SET TimeZone = 'UTC'")
            database.execute(Path(value).read_text(encoding="utf-8"))
        else:
            print(json.dumps(answer(database, value)))


if __name__ == "__main__":
    main(sys.argv[1:])
