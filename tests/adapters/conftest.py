from tests.support.mariadb import mariadb, mariadb_server
from tests.support.sshd import sshd

__all__ = ["mariadb", "mariadb_server", "sshd"]
