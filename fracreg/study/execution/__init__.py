"""A study as a Dask graph, and the processes that carry it out."""
