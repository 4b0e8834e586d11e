class InputError(Exception):
    """Something the user gave cannot be used. The message names the cause, and is shown as is."""
