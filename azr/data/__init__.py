"""Reading and writing files, rows of data sets, the Hub, and the files that ship with azr."""
