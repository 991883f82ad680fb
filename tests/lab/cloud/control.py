"""Carries out the verbs of `lab cloud`; cli.py describes them."""

import threading
from typing import Any

from .ec2 import Ec2
from .faults import Fault
from .machines import host_name
from .region import Region


class Control:
    def __init__(self, region: Region) -> None:
        self._region = region

    def instances(self) -> list[dict[str, Any]]:
        return [
            {
                "id": instance.id,
                "type": instance.instance_type,
                "state": instance.state,
                "host": host_name(instance),
                "address": instance.private_ip,
                "subnet": instance.subnet_id,
                "lifecycle": instance.lifecycle or "on-demand",
                "launched": self._region.launched[instance.id],
                "ended": self._region.ended.get(instance.id),
                "tags": {tag["key"]: tag["value"] for tag in instance.get_tags()},
            }
            for instance in self._region.backend.all_instances()
        ]

    def calls(self) -> list[str]:
        return self._region.calls

    def launches(self) -> list[dict[str, str]]:
        return self._region.launches

    def console(self, instance: str) -> str:
        return self._region.machines.console_output(instance).decode(errors="replace")

    def call(self, action: str, parameters: list[str]) -> str:
        query = dict(parameter.split("=", 1) for parameter in parameters)
        status, body = Ec2(self._region, {"Action": action, **query}).answer()
        if status != 200:
            raise RuntimeError(body)
        return body

    def fault(self, **fields: Any) -> None:
        self._region.faults.append(Fault(**fields))

    def clear_faults(self) -> None:
        self._region.faults.clear()

    def end(self, instance: str, reason: str) -> None:
        self._region.end(instance, reason)

    def forget_ended(self) -> None:
        self._region.forget_ended()

    def interrupt(self, instance: str, after: float) -> None:
        if self._region.backend.get_instance(instance).lifecycle != "spot":
            raise ValueError(f"{instance} is not a spot instance")
        self._region.spot.interrupted.add(instance)
        reason = "Server.SpotInstanceTermination"
        threading.Timer(after, self._region.end, (instance, reason)).start()

    def spot_price(self, instance_type: str, price: float) -> None:
        self._region.spot.prices[instance_type] = price

    def dns(self, state: str, delay: float) -> None:
        self._region.dns.enabled = state == "on"
        self._region.dns.delay = delay

    def reuse_addresses(self) -> None:
        self._region.reuses_addresses = True
