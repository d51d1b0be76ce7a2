"""The sources that store a type with each value: JSON, workbooks, Parquet, Arrow and data frames."""
