"""EC2's error replies."""

from xml.sax.saxutils import escape

# The SDKs decide by the status whether to retry.
SERVER_ERRORS = {
    "InsufficientInstanceCapacity": 500,
    "InternalError": 500,
    "RequestLimitExceeded": 503,
    "ServiceUnavailable": 503,
    "Unavailable": 503,
}


class Ec2Error(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code

    def reply(self) -> tuple[int, str]:
        return SERVER_ERRORS.get(self.code, 400), (
            f"<Response><Errors><Error><Code>{escape(self.code)}</Code>"
            f"<Message>{escape(str(self))}</Message></Error></Errors>"
            "<RequestID>lab</RequestID></Response>"
        )
