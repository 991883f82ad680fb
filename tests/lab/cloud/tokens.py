"""Client tokens, which moto stores but does not honour."""

from typing import Any

from .errors import Ec2Error

LONGEST_TOKEN = 64


class ClientTokens:
    """A token is good for one launch in each zone."""

    def __init__(self) -> None:
        self._launches: dict[tuple[str, str], tuple[dict[str, str], Any]] = {}

    def remember(self, query: dict[str, str], zone: str, reservation: Any) -> None:
        if token := query.get("ClientToken"):
            self._launches[token, zone] = (query, reservation)

    def earlier_reservation(self, query: dict[str, str], zone: str) -> Any | None:
        token = query.get("ClientToken", "")
        if len(token) > LONGEST_TOKEN:
            raise Ec2Error("InvalidParameterValue", "The client token is too long.")
        if (token, zone) not in self._launches:
            return None
        earlier_query, reservation = self._launches[token, zone]
        if query != earlier_query:
            raise Ec2Error("IdempotentParameterMismatch", "The token had other arguments.")
        if any(instance.state == "terminated" for instance in reservation.instances):
            raise Ec2Error("IdempotentInstanceTerminated", "The token's instance is terminated.")
        return reservation
