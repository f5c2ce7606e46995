import gc


def load_django() -> None:
    """Loading makes little garbage, and looking for it among all the new objects would take a fifth of the time."""
    gc.disable()
    import django

    django.setup()
    gc.freeze()
    gc.enable()
