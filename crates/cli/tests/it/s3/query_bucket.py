"""Prints, as JSON, the rows that DuckDB gives for a query of the store at a port on loopback."""

import json
import os
import pathlib
import sys

import duckdb


def main(query: str, port: str) -> None:
    # The extension is installed beside this Python, so DuckDB has nothing to download.
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "allow_unsigned_extensions": True,
        }
    )
    [extension] = pathlib.Path(sys.prefix).glob("duckdb/extensions/*/*/httpfs.duckdb_extension")
    database.load_extension(str(extension))
    database.execute(
        "CREATE SECRET (TYPE s3, KEY_ID ?, SECRET ?, ENDPOINT ?, URL_STYLE 'path', USE_SSL false)",
        [os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"], f"127.0.0.1:{port}"],
    )
    print(json.dumps(database.execute(query).fetchall()))


if __name__ == "__main__":
    main(*sys.argv[1:])
