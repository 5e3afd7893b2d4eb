"""Two network devices, near and far, between which every packet takes the given milliseconds.

It stands in for netem, which many kernels lack. It delays packets and not streams, so TCP meets the
round trip as it would on a real link. Run it in a network namespace of its own.
"""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque

TUNSETIFF = 0x400454CA
IFF_TUN_NO_PI = 0x1001
LARGEST_PACKET = 65535


def open_device(name):
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH", name.encode(), IFF_TUN_NO_PI))
    return device


def relay(delay_s):
    near, far = open_device("near"), open_device("far")
    print("ready", flush=True)
    sys.stdin.read(1)  # A device cannot be polled until it is up.
    other = {near: far, far: near}
    on_the_way = deque()
    while True:
        wait_s = max(0, on_the_way[0][0] - time.monotonic()) if on_the_way else None
        for device in select.select(other, [], [], wait_s)[0]:
            packet = os.read(device, LARGEST_PACKET)
            on_the_way.append((time.monotonic() + delay_s, other[device], packet))
        while on_the_way and on_the_way[0][0] <= time.monotonic():
            os.write(*on_the_way.popleft()[1:])


if __name__ == "__main__":
    relay(float(sys.argv[1]) / 1000)
