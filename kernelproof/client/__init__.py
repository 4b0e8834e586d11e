"""Commands that talk to a server, and need no database."""
