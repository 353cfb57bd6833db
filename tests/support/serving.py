"""The site's HTTP server in a thread of the test's process, where its settings can be changed."""

import socket
import threading
from contextlib import contextmanager

from persona_site.server.http_worker import http_server


@contextmanager
def served(application):
    """Serve a WSGI application on loopback, and yield its port."""
    server = http_server(application)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield port
        finally:
            server.should_exit = True
            thread.join()
