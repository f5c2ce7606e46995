class StartError(RuntimeError):
    """The servers or workers could not be started. The message is for the user."""
