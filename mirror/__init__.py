"""What comes from outside: fetching, reading and publishing."""
