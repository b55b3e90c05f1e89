"""The scripts behind the published tables. Run each from the repository root: `python -m benchmarks.NAME`."""
