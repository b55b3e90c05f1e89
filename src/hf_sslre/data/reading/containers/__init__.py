"""File types that hold records: JSON, delimited text, Excel and Parquet. What a record means is left to `formats`."""
