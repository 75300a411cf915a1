"""orders.py PORT MIB DATABASE: is in the midst of a transaction on SQLite, and answers every connection on loopback."""

import socket
import sqlite3
import sys

ballast = b"ballast " * (int(sys.argv[2]) << 17)
database = sqlite3.connect(sys.argv[3], timeout=0, isolation_level=None)
database.executescript(
    """pragma journal_mode=wal; pragma mmap_size=1000000; create table if not exists orders (number);
    begin immediate; insert into orders values (1)"""
)
with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as listener:
    while True:
        with listener.accept()[0] as connection:
            connection.recv(100)
            connection.sendall(b"ready\n")
