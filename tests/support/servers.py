"""Servers for the sandbox to reach, or fail to."""

import functools
import http.server
import socket
import socketserver
import ssl
import threading

import trustme


class Files(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        self.server.seen.append((self.headers.get("Host"), self.path))


class Greeter(socketserver.StreamRequestHandler):
    """Speaks first, as ssh and smtp do, then echoes a line."""

    def handle(self):
        self.server.seen.append("connection")
        self.wfile.write(b"hello\n")
        self.wfile.write(self.rfile.readline())


class _Quiet:
    daemon_threads = True

    def handle_error(self, *_):
        pass


class _Tcp(_Quiet, http.server.ThreadingHTTPServer):
    def server_bind(self):
        socketserver.TCPServer.server_bind(self)  # Without the look-up of its own name.


class _Unix(_Quiet, socketserver.ThreadingUnixStreamServer):
    pass


def serve(address, handler, context=None):
    server = (_Unix if isinstance(address, str) else _Tcp)(address, handler)
    server.seen = []
    if server.address_family != socket.AF_UNIX:
        server.port = server.server_address[1]
    if context:
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    return server


def files_in(folder):
    return functools.partial(Files, directory=str(folder))


def tls(ca_file):
    """A server context for the test names, whose authority is written to `ca_file`."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca_file)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("allowed.test", "other.test").configure_cert(context)
    return context
