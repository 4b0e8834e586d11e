"""One reader for each upstream. Each yields records and writes nothing."""
