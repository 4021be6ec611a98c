"""Real Redis and RabbitMQ servers on loopback, each in a temporary folder of its own."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support import free_port, require_program

PASSWORD = "hunter2-s3cret"
_QUIET = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class _Server:
    url = ""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.port = free_port()
        self.tls_port = free_port()
        self._process = None

    def fresh_url(self):
        """Return a URL whose queues and keys no other test uses."""
        return f"{self.url}?prefix=t{os.urandom(4).hex()}"

    def kill(self):
        """End it as a crash would."""
        if self._process:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None

    def _launch(self, command, greeting, **options):
        log = self.folder / "output.txt"
        with log.open("a") as output:
            streams = _QUIET | {"stdout": output, "stderr": output}
            for _ in range(3):  # Now and then RabbitMQ exits while it boots.
                self._process = subprocess.Popen(
                    command, start_new_session=True, **streams, **options
                )
                if self._answers(greeting):
                    return
                self.kill()
        raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-3000:]}")

    def _answers(self, greeting):
        deadline = time.monotonic() + 55
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 5) as probe:
                probe.sendall(greeting)
                if (reply := probe.recv(64)) and b"LOADING" not in reply:
                    return True
            time.sleep(0.02)
        return False

    def _certificates(self):
        """Return the files of an authority, and of a certificate with its key."""
        import trustme

        self.ca_file, own = self.folder / "ca.pem", self.folder / "server.pem"
        if not own.exists():
            authority = trustme.CA()
            authority.cert_pem.write_to_path(self.ca_file)
            authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own)
        return self.ca_file, own


class RedisServer(_Server):
    def __init__(self, folder, durable):
        super().__init__(folder)
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        self._durable = durable

    def start(self):
        authority, own = self._certificates()
        options = {
            "bind": "127.0.0.1",
            "port": self.port,
            "dir": self.folder,
            "save": "",
            "requirepass": PASSWORD,
            "appendonly": "yes" if self._durable else "no",
            "appendfsync": "always",
            "tls-port": self.tls_port,
            "tls-cert-file": own,
            "tls-key-file": own,
            "tls-ca-cert-file": authority,
            "tls-auth-clients": "no",
        }
        flags = [text for name, value in options.items() for text in (f"--{name}", str(value))]
        greeting = f"AUTH {PASSWORD}\r\nPING\r\n".encode()
        self._launch([require_program("redis-server"), *flags], greeting)


class RabbitServer(_Server):
    def __init__(self, folder, settings):
        super().__init__(folder)
        self.url = f"amqp://pug:{PASSWORD}@127.0.0.1:{self.port}/"
        self.epmd_port = free_port()
        self._settings = settings

    def start(self):
        # The one on Debian's PATH is a wrapper for root.
        program = require_program("/usr/lib/rabbitmq/bin/rabbitmq-server", "rabbitmq-server")
        authority, own = self._certificates()
        settings = {
            "listeners.tcp.1": f"127.0.0.1:{self.port}",
            "listeners.ssl.1": f"127.0.0.1:{self.tls_port}",
            "ssl_options.cacertfile": authority,
            "ssl_options.certfile": own,
            "ssl_options.keyfile": own,
            "default_user": "pug",
            "default_pass": PASSWORD,
        }
        (self.folder / "rabbitmq.conf").write_text(
            "".join(f"{k} = {v}\n" for k, v in settings.items())
        )
        (self.folder / "plugins").write_text("[].\n")
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": self.folder,
            "LANG": "C.UTF-8",
            "ERL_CRASH_DUMP": self.folder / "erl_crash.dump",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": self.epmd_port,
            "RABBITMQ_DIST_PORT": free_port(),
            "RABBITMQ_NODENAME": f"test{self.port}@localhost",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": (
                "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
                + "".join(f" -rabbit {name} {value}" for name, value in self._settings.items())
            ),
            "RABBITMQ_CONFIG_FILE": self.folder / "rabbitmq.conf",
            "RABBITMQ_ENABLED_PLUGINS_FILE": self.folder / "plugins",
            "RABBITMQ_MNESIA_BASE": self.folder / "data",
            "RABBITMQ_LOG_BASE": self.folder / "log",
            "RABBITMQ_PID_FILE": self.folder / "rabbit.pid",
        }
        self._environment = {name: str(value) for name, value in environment.items()}
        self._launch([program], b"AMQP\0\0\x09\x01", env=self._environment)

    def control(self, *arguments):
        """Run ``rabbitmqctl`` on it."""
        program = require_program("/usr/lib/rabbitmq/bin/rabbitmqctl", "rabbitmqctl")
        loopback = {"RABBITMQ_CTL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1}"}
        subprocess.run(
            [program, *arguments], env=self._environment | loopback, check=True, **_QUIET
        )

    def kill(self):
        if self._process:
            # The script may give the broker a group of its own.
            with suppress(OSError, ValueError):
                os.kill(int((self.folder / "rabbit.pid").read_text()), signal.SIGKILL)
        super().kill()


@contextmanager
def _running(server):
    try:
        server.start()
        yield server
    finally:
        server.kill()


@contextmanager
def redis_server(*, durable=False):
    """Run Redis. A durable one keeps its data through ``kill`` and ``start``."""
    with (
        tempfile.TemporaryDirectory() as folder,
        _running(RedisServer(folder, durable)) as server,
    ):
        yield server


@contextmanager
def rabbitmq_server(**settings):
    """Run RabbitMQ, with settings for its ``rabbit`` application."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        server = RabbitServer(folder, settings)
        # Erlang would leave one of its own running as a daemon.
        command = [require_program("epmd"), "-address", "127.0.0.1", "-port", str(server.epmd_port)]
        with subprocess.Popen(command, **_QUIET) as epmd:
            try:
                with _running(server):
                    yield server
            finally:
                epmd.kill()
