class InputError(ValueError):
    """Input that cannot be used. The message is for the user: it names the place, the cause and the way out."""

    def __init__(self, message: str, *, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field
