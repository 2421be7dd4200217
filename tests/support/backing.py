"""A real PostgreSQL, PgBouncer and Redis, which a test can kill and bring back."""

import asyncio
import signal
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

from tests.support.daemons import UNPRIVILEGED, daemon, prepare, scratch_folder
from tests.support.programs import program
from tests.support.serving import free_port

PASSWORD = "pg-s3cret"


class Backing:
    def __init__(self, folder):
        self.folder, self.port, self._running = folder, free_port(), ExitStack()

    def kill(self):
        self._running.close()

    async def crash(self):
        await asyncio.to_thread(self.kill)
        await asyncio.sleep(0.3)
        await asyncio.to_thread(self.start)

    @classmethod
    @contextmanager
    def running(cls, **options):
        with scratch_folder() as folder:
            server = cls(folder, **options)
            try:
                server.start()
                yield server
            finally:
                server.kill()


class Postgres(Backing):
    def __init__(self, folder, fsync=False):
        super().__init__(folder)
        self.url = f"postgresql://reach:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        initdb, postgres = (program(name, "apt-get install postgresql") for name in ("initdb", "postgres"))
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        login = ["--username=reach", "--auth=password", "--pwfile=password"]
        prepare([initdb, "--pgdata=data", "--encoding=UTF8", "--no-locale", "--no-sync", *login], folder)
        self._argv = [postgres, *f"-D data -h 127.0.0.1 -p {self.port} -c fsync={fsync} -k".split(), ""]

    def start(self):
        # SIGQUIT is a crash as far as the data goes: nothing is flushed, and the next start replays the log.
        log = self.folder / "log"
        self._running.enter_context(daemon(self._argv, log, "ready to accept", signal.SIGQUIT, **UNPRIVILEGED))


class PgBouncer(Backing):
    """A pooler in front of the database at `url`. Its keyword arguments are PgBouncer's own settings."""

    def __init__(self, folder, url, **settings):
        super().__init__(folder)
        address = urlsplit(url)
        self.url = url.replace(f":{address.port}/", f":{self.port}/")
        settings |= {"listen_addr": "127.0.0.1", "listen_port": self.port, "unix_socket_dir": ""}
        settings |= {"auth_type": "plain", "auth_file": "users"}
        lines = ["[databases]", f"* = host=127.0.0.1 port={address.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        for name, text in (("pgbouncer.ini", "\n".join(lines)), ("users", f'"reach" "{PASSWORD}"')):
            (folder / name).write_text(text + "\n")
            (folder / name).chmod(0o644)

    def start(self):
        argv = [program("pgbouncer", "apt-get install pgbouncer"), "pgbouncer.ini"]
        self._running.enter_context(daemon(argv, self.folder / "log", "process up", signal.SIGKILL, **UNPRIVILEGED))


class Redis(Backing):
    """It keeps nothing across a kill."""

    def __init__(self, folder):
        super().__init__(folder)
        self.url = f"redis://127.0.0.1:{self.port}"

    def start(self):
        argv = [program("redis-server", "apt-get install redis-server"), "--bind", "127.0.0.1", "--save", ""]
        log = self.folder / "log"
        self._running.enter_context(daemon([*argv, "--port", str(self.port)], log, "Ready to accept", signal.SIGKILL))
