"""The folder that holds an installation's state, and the addresses of its embedded servers."""

import hashlib
import os
import secrets
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cytoplatform.embedded.errors import StartError

SETTINGS = ("ALLOWED_HOSTS", "AWS_", "CYTOPLATFORM_", "DATABASE_URL", "OIDC_", "REDIS_URL", "SECRET_KEY")
OF_THE_MACHINE = {"CYTOPLATFORM_PROGRAMS", "CYTOPLATFORM_REFERENCE_DATA"}


def without_settings(environment: Mapping[str, str]) -> dict[str, str]:
    """For a scratch installation, which must never reach a real one's servers."""
    return {
        name: value for name, value in environment.items() if name in OF_THE_MACHINE or not name.startswith(SETTINGS)
    }


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def from_environment(cls) -> "Home":
        return cls(Path(os.environ.get("CYTOPLATFORM_HOME") or "~/.local/share/cytoplatform").expanduser().resolve())

    @property
    def database(self) -> Path:
        return self.path / "postgres"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def runtime(self) -> Path:
        # A socket's path must stay under 107 bytes, which neither the home nor TMPDIR promises.
        digest = hashlib.sha256(os.fsencode(self.path)).hexdigest()[:16]
        return Path(f"/tmp/cytoplatform-{os.geteuid()}-{digest}")

    @property
    def control_socket(self) -> Path:
        return self.runtime / "supervisor.sock"

    @property
    def server_sockets(self) -> Path:
        return self.runtime / "servers"

    @property
    def database_url(self) -> str:
        return f"postgres://cytoplatform@/postgres?host={self.server_sockets}"

    @property
    def redis_url(self) -> str:
        return f"redis+socket://{self.server_sockets}/valkey.sock"

    def runs_servers(self, environment: Mapping[str, str]) -> bool:
        return environment["DATABASE_URL"] == self.database_url or environment["REDIS_URL"] == self.redis_url

    def environment(self, given: Mapping[str, str] = os.environ) -> dict[str, str]:
        """What the settings read: the caller's own values, and this home's for those that are absent."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return {
            "DJANGO_SETTINGS_MODULE": given.get("DJANGO_SETTINGS_MODULE") or "cytoplatform.settings",
            "CYTOPLATFORM_HOME": str(self.path),
            "DATABASE_URL": given.get("DATABASE_URL") or self.database_url,
            "REDIS_URL": given.get("REDIS_URL") or self.redis_url,
            "SECRET_KEY": given.get("SECRET_KEY") or self.secret_key(),
        }

    def secret_key(self) -> str:
        file = self.path / "secret_key"
        if not file.exists():
            # Linking a finished file lets two first commands agree on one key.
            with tempfile.NamedTemporaryFile("w", dir=self.path) as draft, suppress(FileExistsError):
                draft.write(secrets.token_urlsafe(50))
                draft.flush()
                os.link(draft.name, file)
        return file.read_text()

    def claim_runtime(self) -> None:
        """Make the sockets' folder. Its name is predictable, so one that somebody else made is refused."""
        self.runtime.mkdir(mode=0o700, exist_ok=True)
        if self.runtime.lstat().st_uid != os.geteuid():
            raise StartError(f"{self.runtime} belongs to another user. Remove it, or choose another CYTOPLATFORM_HOME.")
