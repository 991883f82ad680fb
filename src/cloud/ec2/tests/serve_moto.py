"""Serves moto's EC2 and STS on a free loopback port, which it prints.

`moto_server` would do, but it needs Flask, which the lab does not install.
"""

import logging

from moto.ec2.responses import EC2Response
from moto.sts.responses import TokenResponse
from werkzeug import Request, Response
from werkzeug.serving import make_server


@Request.application
def answer(request: Request) -> Response:
    service = (
        TokenResponse if "/sts/" in request.headers["Authorization"] else EC2Response
    )
    status, _, body = service.dispatch(request, request.url, request.headers)
    return Response(body, status)


logging.getLogger("werkzeug").setLevel(logging.WARNING)
server = make_server("127.0.0.1", 0, answer)
print(server.port, flush=True)
server.serve_forever()
