"""Decision logs that finsoc did not write: imported, followed as they grow, or recorded from Python.

Rows pass one way: `formats` or `sources` give the cells of a plain log, `normalize` types them, `turns` numbers them,
and `writer` stores and scores them. `importing` drives that for a whole file, and `live` for one that grows.
"""
