"""Searching many pictures or frames in order, on every core or on a Dask cluster."""
