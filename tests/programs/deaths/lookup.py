"""Hands a null pointer to C, while another thread waits."""

import ctypes
import threading
import time


def wait_for_orders():
    time.sleep(600)


def größe():
    total = sum(range(3))
    return ctypes.string_at(
        total - 3,
    )


def serve():
    return [größe() for _ in range(1)]


threading.Thread(target=wait_for_orders, daemon=True).start()
time.sleep(0.2)
serve()
