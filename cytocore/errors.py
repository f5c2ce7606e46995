class InputError(ValueError):
    """Input that cannot be used. The message is for the user: it names the place, the cause and the way out.

    Parameters
    ----------
    message : str
    field : str, optional
        The parameter that is at fault.

    Examples
    --------
    >>> InputError("Cross-validation needs at least two folds.", field="folds").field
    'folds'
    """

    def __init__(self, message: str, *, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field
