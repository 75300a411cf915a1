"""Crashes inside a constructor, in a thread that has run long enough for the interpreter to specialize its code."""

import ctypes
import sys
import threading
import traceback


def checked(address):
    if address == 8:
        traceback.print_stack(sys._getframe(1))
    return address


class Parcel:
    def __init__(self, address):
        self.label = ctypes.string_at(checked(address), 1)


def sort(addresses):
    for address in addresses:
        Parcel(address)


label = ctypes.create_string_buffer(8)
worker = threading.Thread(target=sort, args=([ctypes.addressof(label)] * 500 + [8],))
worker.start()
worker.join()
