"""Reading users' tables as they really save them: any separator, header, date spelling or decimal mark."""
