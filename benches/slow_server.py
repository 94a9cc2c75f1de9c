"""A web server on loopback with a far one's latency and bandwidth. It prints its port."""

import argparse
import asyncio
import re
import time
from pathlib import Path

PIECE = 1 << 16
# A sender that has slept too long may catch up by this much, as a socket's buffer lets it.
SLACK = 0.02


class Link:
    """Passes ``rate`` bytes a second, to its users in turn."""

    def __init__(self, rate: float) -> None:
        self.rate, self.free_at = rate, 0.0

    async def carry(self, size: int) -> None:
        now = time.monotonic()
        self.free_at = max(self.free_at, now - SLACK) + size / self.rate
        if self.free_at > now:
            await asyncio.sleep(self.free_at - now)


async def serve(folder: Path, latency: float, each: float, total: float) -> None:
    shared = Link(total)

    async def answer(head: str, own: Link, output: asyncio.StreamWriter) -> None:
        method, path, _ = head.split(" ", 2)
        file = folder / path.lstrip("/")
        await asyncio.sleep(latency)
        if ".." in path or not file.is_file():
            output.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
            return
        size = file.stat().st_size
        start, end, status = 0, size, "200 OK"
        if wanted := re.search(r"(?i)range: bytes=(\d+)-(\d*)", head):
            start, end = int(wanted[1]), min(size, int(wanted[2] or size) + 1)
            status = f"206 Partial Content\r\nContent-Range: bytes {start}-{end - 1}/{size}"
        headers = f'Content-Length: {end - start}\r\nETag: "{size}"\r\nAccept-Ranges: bytes'
        output.write(f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n".encode())
        if method == "GET":
            with file.open("rb") as content:
                content.seek(start)
                while piece := content.read(min(PIECE, end - content.tell())):
                    await own.carry(len(piece))
                    await shared.carry(len(piece))
                    output.write(piece)
                    await output.drain()

    async def converse(requests: asyncio.StreamReader, output: asyncio.StreamWriter) -> None:
        own = Link(each)
        try:
            while True:
                await answer((await requests.readuntil(b"\r\n\r\n")).decode(), own, output)
        except (asyncio.IncompleteReadError, ConnectionError):
            output.close()

    server = await asyncio.start_server(converse, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("latency", type=float, help="seconds before each answer")
    parser.add_argument("each", type=float, help="bytes a second for each connection")
    parser.add_argument("total", type=float, help="bytes a second for all of them")
    asyncio.run(serve(**vars(parser.parse_args())))
