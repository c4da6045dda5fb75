"""Where the rows are: in memory, or in Dask partitions."""
