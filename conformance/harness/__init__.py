"""What the tests and benchmarks share: the program under test, and real DuckDB as the oracle."""
