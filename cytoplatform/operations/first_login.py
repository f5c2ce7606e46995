"""The first password of an installation that one person runs for themselves."""

import os
import secrets

from django.conf import settings

from apps.projects.services import ensure_default_owner
from cytoplatform.usage import PROGRAM


def describe_login() -> str:
    """How to log in. The random first password is shown at every start until it is changed."""
    user = ensure_default_owner()
    note = settings.HOME / "first_password"
    if not user.has_usable_password():
        password = secrets.token_hex(10)
        with open(note, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(password)
        user.set_password(password)
        user.save(update_fields=["password"])
    elif note.exists() and user.check_password(note.read_text()):
        password = note.read_text()
    else:
        note.unlink(missing_ok=True)
        password = f"(your own; `{PROGRAM} changepassword {user.username}` sets a new one)"
    return f"  Username: {user.username}\n  Password: {password}"
