"""Files, archives, workbooks, XML and frames, each read into tables."""
