"""Writes one table as Parquet in three ways, and as the CSV that it must read like. Run it in this folder."""

from datetime import date, time
from decimal import Decimal

import numpy as np
import pandas as pd

flat = pd.DataFrame(
    {
        "count": pd.array([1, None, -3], dtype="Int32"),
        "big": np.array([2**64 - 1, 0, 7], dtype="uint64"),
        "wide": np.array([2**32 - 1, 0, 7], dtype="uint32"),
        "size": [1.0, np.nan, 2.5e-7],
        "single": np.array([0.1, -2, 3e20], dtype="float32"),
        "half": np.array([0.5, -2, 1024], dtype="float16"),
        "city": pd.Categorical(["Zürich", None, 'a "b", <c>\nd']),
        "price": [Decimal("12.50"), Decimal("-0.07"), None],
        "at": pd.to_datetime(["2024-02-01 13:30:00", None, "1969-12-31 23:59:59"]),
        "day": [date(2024, 2, 29), date(1900, 1, 1), None],
        "clock": [time(1, 2, 3), None, time(23, 59, 59)],
        "ok": [True, False, None],
    },
    index=[5, 2, 9],
)
nested = flat.assign(
    ids=[[1, None, 3], None, [4]],
    grid=[[[1, 2], [3, 4]], [[5, 6], [7, 8]], []],
    who=[{"age": 30, "tags": ["x", "y"]}, None, {"age": None, "tags": ["z"]}],
)
nested.to_parquet("snappy.parquet", store_schema=False)
nested.to_parquet(
    "zstd.parquet",
    compression="zstd",
    row_group_size=2,
    data_page_version="2.0",
    store_decimal_as_integer=True,
)
nested.to_parquet(
    "spark.parquet",
    compression="gzip",
    use_deprecated_int96_timestamps=True,
    use_dictionary=False,
    store_schema=False,
)

spread = {
    "ids[0]": "1,,4",
    "ids[1]": ",,",
    "ids[2]": "3,,",
    "grid[0]": "1,5,",
    "grid[1]": "2,6,",
    "grid[2]": "3,7,",
    "grid[3]": "4,8,",
    "who.age": "30,,",
    "who.tags[0]": "x,,z",
    "who.tags[1]": "y,,",
}
cells = {name: values.split(",") for name, values in spread.items()}
flat.assign(ok=["true", "false", ""], half=flat["half"].astype("float32"), **cells).to_csv("table.csv", index=False)
