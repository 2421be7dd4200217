"""Real nginx, which ends TLS in front of several servers."""

from contextlib import contextmanager

import trustme

from tests.support.daemons import daemon
from tests.support.programs import program
from tests.support.serving import free_port

_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
error_log stderr notice;
events {{}}
http {{
    log_format replicas $upstream_addr;
    access_log access.log replicas;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    upstream reach {{ {servers} }}
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate server.pem;
        ssl_certificate_key server.pem;
        location / {{
            proxy_pass http://reach;
            proxy_http_version 1.1;
            proxy_buffering off;
            proxy_set_header Host $http_host;
            proxy_set_header X-Forwarded-Proto $scheme;
        }}
    }}
}}
"""


@contextmanager
def load_balancer(urls, folder):
    """Yields an HTTPS URL whose requests go to each of `urls` in turn. `access.log` in `folder` says which got each."""
    port, servers = free_port(), " ".join(f"server {url.removeprefix('http://')};" for url in urls)
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    (folder / "nginx.conf").write_text(_CONFIG.format(port=port, servers=servers))
    argv = [program("nginx", "apt-get install nginx"), "-p", f"{folder}/", "-c", "nginx.conf", "-e", "stderr"]
    with daemon(argv, folder / "nginx.log", "getrlimit"):
        yield f"https://127.0.0.1:{port}"
