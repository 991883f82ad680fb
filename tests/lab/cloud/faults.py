"""The faults that a test has asked for, and the calls that they apply to."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

# Each kind's argument, if it takes one, and its effect.
KINDS = {
    "error": ("CODE", "refuse the call"),
    "drop-reply": (None, "carry out the call, then close the connection"),
    "stall": ("SECONDS", "carry out the call, then hold back the reply"),
    "delay": ("SECONDS", "hold back the call, then carry it out"),
    "partial": ("COUNT", "launch at most this many instances a call"),
    "hide": ("SECONDS", "leave new instances out of listings"),
    "no-boot": (None, "new instances never boot"),
    "slow-boot": ("SECONDS", "new instances boot late"),
    "black-hole": (None, "every job fails on new instances"),
    "memory": ("MIB", "new instances have this much memory, whatever EC2 says"),
}


@dataclass(frozen=True)
class Call:
    action: str
    instance_type: str | None
    subnet: str | None
    market: str

    @classmethod
    def from_query(cls, query: dict[str, str]) -> "Call":
        return cls(
            action=query.get("Action", ""),
            instance_type=query.get("InstanceType"),
            subnet=query.get("SubnetId") or query.get("NetworkInterface.1.SubnetId"),
            market=query.get("InstanceMarketOptions.MarketType", "on-demand"),
        )


@dataclass
class Fault:
    kind: str
    value: str
    action: str
    instance_type: str | None
    subnet: str | None
    market: str | None
    times: int | None

    def applies_to(self, call: Call) -> bool:
        return (
            self.times != 0
            and fnmatchcase(call.action, self.action)
            and self.instance_type in (None, call.instance_type)
            and self.subnet in (None, call.subnet)
            and self.market in (None, call.market)
        )


class Faults(list[Fault]):
    def take(self, kind: str, call: Call) -> Fault | None:
        """Uses up one occurrence of the first fault of this kind that applies."""
        for fault in self:
            if fault.kind == kind and fault.applies_to(call):
                if fault.times is not None:
                    fault.times -= 1
                return fault
        return None

    def amount(self, kind: str, call: Call) -> float:
        fault = self.take(kind, call)
        return float(fault.value) if fault else 0
