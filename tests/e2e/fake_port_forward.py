"""Stands in for `kubectl port-forward`, which needs a kubelet: relays to $FORWARD_TO."""

import asyncio
import os


async def copy(reader, writer):
    while data := await reader.read(1 << 20):
        writer.write(data)
    writer.close()


async def relay(reader, writer):
    print("Handling connection", flush=True)
    far_reader, far_writer = await asyncio.open_connection(*os.environ["FORWARD_TO"].split(":"))
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer), return_exceptions=True)


async def main():
    server = await asyncio.start_server(relay, "127.0.0.1", 0)
    print(f"Forwarding from 127.0.0.1:{server.sockets[0].getsockname()[1]} -> 9443", flush=True)
    await server.serve_forever()


asyncio.run(main())
