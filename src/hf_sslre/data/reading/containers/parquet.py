"""Parquet files."""

from hf_sslre.data.reading.containers.record import Records, library_faults
from hf_sslre.data.reading.sources import Source
from hf_sslre.data.rows import python_records


def parquet_records(source: Source) -> Records:
    import pyarrow.parquet as pq
    from datasets import Features

    with library_faults("Parquet"), pq.ParquetFile(source.path) as file:
        # `datasets` stores labels as numbers, and their names in the schema.
        features = Features.from_arrow_schema(file.schema_arrow)
        rows = (features.decode_example(row) for batch in file.iter_batches(2_000) for row in batch.to_pylist())
        yield from ((None, row) for row in python_records(rows, features))
