"""Work on an organisation's own Dask cluster. Imported only if node.toml names one."""
