"""The JSON documents that the API serves and the pages render."""
