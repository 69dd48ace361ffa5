"""Decision logs that finsoc did not write: imported, followed as they grow, or recorded from Python.

Rows pass one way: an importer or a live source gives plain-log cells, `entries` reads them, `turns` numbers
them, and the `ledger` stores and scores them.
"""
