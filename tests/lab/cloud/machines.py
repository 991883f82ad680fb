"""Keeps a lab host running for each running instance."""

import base64
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .shapes import Shape


@dataclass(frozen=True)
class Boot:
    shape: Shape
    delay: float
    black_hole: bool


def host_name(instance: Any) -> str:
    return str(instance.private_dns_name).partition(".")[0]


class Machines:
    def __init__(self, lab_command: str, directory: Path) -> None:
        self._lab_command = lab_command
        self._directory = directory
        self._powered: set[str] = set()
        # One worker, so that a host is never unplugged halfway through its boot.
        self._worker = ThreadPoolExecutor(max_workers=1)
        directory.mkdir()

    def power_on(self, instance: Any, boot: Boot) -> None:
        threading.Timer(boot.delay, self._worker.submit, (self._boot, instance, boot)).start()

    def power_off(self, instance: Any) -> None:
        self._worker.submit(self._unplug, instance)

    def console_output(self, instance_id: str) -> bytes:
        console = self._console(instance_id)
        return console.read_bytes() if console.exists() else b""

    def _console(self, instance_id: str) -> Path:
        return self._directory / f"{instance_id}.console"

    def _boot(self, instance: Any, boot: Boot) -> None:
        if instance.state != "running":
            return
        user_data = self._directory / f"{instance.id}.user-data"
        user_data.write_bytes(base64.b64decode(str(instance.user_data or "")) or b"#!/bin/sh\n")
        user_data.chmod(0o700)
        self._powered.add(instance.id)
        self._lab(
            "_boot-instance",
            instance.private_dns_name,
            instance.private_ip,
            boot.shape.cpus,
            boot.shape.memory_mib,
            boot.shape.gpus,
            user_data,
            self._console(instance.id),
            "black-hole" if boot.black_hole else "",
        )

    def _unplug(self, instance: Any) -> None:
        if instance.id in self._powered:
            self._powered.remove(instance.id)
            self._lab("kill-node", host_name(instance))

    def _lab(self, *arguments: object) -> None:
        # A failure is in the lab's log, and looks to gridtide like an instance that did not boot.
        subprocess.run([self._lab_command, *map(str, arguments)], check=False)
