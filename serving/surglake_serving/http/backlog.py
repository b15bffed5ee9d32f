"""Serve's proxy never slows a sender: all that a gateway has not read yet piles up in its memory."""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_UNANSWERED_BYTES = 32 << 20
_MESSAGE_BYTES = 1024
_TRY_AGAIN_LATER = 1013


class Backlog:
    """Reads a WebSocket ahead, and closes it if its sender is too far in front of the answers."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "websocket":
            return await self._app(scope, receive, send)
        waiting: asyncio.Queue[Message] = asyncio.Queue()
        unanswered = 0

        async def read_ahead() -> None:
            nonlocal unanswered
            while unanswered <= MAX_UNANSWERED_BYTES:
                waiting.put_nowait(message := await receive())
                unanswered += _size(message)
                if message["type"] == "websocket.disconnect":
                    await asyncio.Future()

        async def from_queue() -> Message:
            nonlocal unanswered
            message = await waiting.get()
            unanswered -= _size(message)
            return message

        reader = asyncio.create_task(read_ahead())
        answering = asyncio.ensure_future(self._app(scope, from_queue, send))
        try:
            await asyncio.wait([reader, answering], return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                return answering.result()
        finally:
            reader.cancel()
            answering.cancel()
        return await send(
            {"type": "websocket.close", "code": _TRY_AGAIN_LATER, "reason": "Too many unanswered frames"}
        )


def _size(message: Message) -> int:
    return _MESSAGE_BYTES + len(message.get("bytes") or message.get("text") or "")
