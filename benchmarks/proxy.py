"""A TCP proxy on loopback that stands for the link between two data centres."""

import queue
import socket
import threading
import time
from contextlib import suppress


class Proxy:
    """Forwards `address` to `target`, slowed to a bandwidth and a round trip if they are given.

    `before_delivery` is told each piece's size, and holds the piece back until it returns.
    """

    def __init__(self, target, megabits=None, round_trip_ms=0, before_delivery=lambda size: None):
        self._before_delivery = before_delivery
        host, port = target.rsplit(":", 1)
        self._target, self._delay = (host, int(port)), round_trip_ms / 2000
        self._seconds_a_byte = 8e-6 / megabits if megabits else 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._sockets, self._flowing = set(), threading.Event()
        self._flowing.set()
        _start(self._accept)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _close(self._listener)
        self.cut()
        self.resume()

    def cut(self):
        """Close every open connection. New ones are still accepted."""
        for connection in list(self._sockets):
            _close(connection)

    def stall(self):
        """Deliver nothing until `resume`, but keep the connections open."""
        self._flowing.clear()

    def resume(self):
        self._flowing.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                try:
                    far = socket.create_connection(self._target)
                except OSError:
                    near.close()
                    continue
                for source, sink in (near, far), (far, near):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._sockets.add(source)
                    in_transit = queue.Queue(1024)
                    _start(self._take, source, in_transit)
                    _start(self._deliver, in_transit, sink)

    def _take(self, source, in_transit):
        free_at = 0
        with suppress(OSError):
            while data := source.recv(1 << 16):
                free_at = max(free_at, time.monotonic()) + len(data) * self._seconds_a_byte
                in_transit.put((free_at + self._delay, data))
        in_transit.put((0, b""))

    def _deliver(self, in_transit, sink):
        while (item := in_transit.get())[1]:
            if (wait := item[0] - time.monotonic()) > 0:
                time.sleep(wait)
            self._before_delivery(len(item[1]))
            self._flowing.wait()
            with suppress(OSError):
                sink.sendall(item[1])
        self._flowing.wait()
        self._sockets.discard(sink)
        _close(sink)


def _start(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _close(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
