"""The VPC's name server. A real one, so that the head's hosts file is left to gridtide."""

import socket
import struct
import time
from ipaddress import IPv4Address

A, PTR = 1, 12
HEADER_SIZE = 12
AUTHORITATIVE_REPLY, NO_SUCH_NAME = 0x8580, 3
POINTER_TO_QUESTION = 0xC000 | HEADER_SIZE


class NameServer:
    def __init__(self) -> None:
        self.enabled = True
        self.delay = 0.0
        self._records: dict[str, tuple[float, int, bytes]] = {}
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 53))

    def publish(self, name: str, address: str) -> None:
        """As on EC2, the name goes on resolving after its instance has ended."""
        due, ip = time.monotonic() + self.delay, IPv4Address(address)
        self._records[name] = (due, A, ip.packed)
        self._records[ip.reverse_pointer] = (due, PTR, encode_name(name))

    def serve_forever(self) -> None:
        while True:
            query, client = self._socket.recvfrom(512)
            self._socket.sendto(self._reply(query), client)

    def _reply(self, query: bytes) -> bytes:
        name, end = decode_name(query, HEADER_SIZE)
        flags, answer = AUTHORITATIVE_REPLY, b""
        due, kind, data = self._records.get(name, (float("inf"), 0, b""))
        if not self.enabled or time.monotonic() < due:
            flags |= NO_SUCH_NAME
        elif kind == int.from_bytes(query[end : end + 2], "big"):
            answer = struct.pack("!HHHIH", POINTER_TO_QUESTION, kind, 1, 0, len(data)) + data
        header = query[:2] + struct.pack("!5H", flags, 1, bool(answer), 0, 0)
        return header + query[HEADER_SIZE : end + 4] + answer


def encode_name(name: str) -> bytes:
    return b"".join(bytes([len(label)]) + label for label in [*name.encode().split(b"."), b""])


def decode_name(packet: bytes, offset: int) -> tuple[str, int]:
    labels = []
    while length := packet[offset]:
        labels.append(packet[offset + 1 : offset + 1 + length])
        offset += 1 + length
    return b".".join(labels).decode("latin-1").lower(), offset + 1
