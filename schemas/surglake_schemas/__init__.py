"""Table schemas, procedures, settings and HTTP bodies. Needs only pyarrow and pydantic."""
