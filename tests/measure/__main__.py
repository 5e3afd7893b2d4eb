"""Measures shardq on this machine, with nodes and etcd on loopback."""

import argparse
import shutil
import signal
import sys
import tempfile

from harness import Lab

from measure import api, capacity, mirror, pauses, plain_file, python, sqs, waiting

MEASUREMENTS = {
    "failover": pauses.failover,
    "grow": pauses.grow,
    "full-load": pauses.full_load,
    "starved": pauses.starved,
    "backlog": capacity.backlog,
    "queues": capacity.queues,
    "consume": python.consume,
    "loop-pauses": python.loop_pauses,
    "sqs": sqs.fifo_rate,
    "http": api.rates,
    "dedup": waiting.dedup,
    "delayed": waiting.delayed,
    "stuck-keys": waiting.stuck_keys,
    "leases": waiting.leases,
    "sparse": waiting.sparse,
    "fair": waiting.fair,
    "plain-file": plain_file.append_and_read,
    "mirror": mirror.across_sites,
}


def parse():
    names = "\n".join(f"  {name:<12} {each.__doc__}" for name, each in MEASUREMENTS.items())
    parser = argparse.ArgumentParser(
        prog="scripts/measure",
        description=f"{__doc__}\n\n{names}",
        epilog="Example: scripts/measure failover --backlog-mb 2000",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("name", choices=MEASUREMENTS, metavar="NAME")
    parser.add_argument("--nodes", type=int, default=3, help="of a cluster (default 3)")
    parser.add_argument("--backlog-mb", type=int, default=0, help="for failover, grow and backlog")
    parser.add_argument(
        "--rounds",
        type=int,
        help="of sqs and http (default 1), and of the others that repeat (default 3)",
    )
    parser.add_argument("--seconds", type=int, default=60, help="of full load (default 60)")
    parser.add_argument("--count", type=int, help="for queues, consume, sqs and http")
    parser.add_argument(
        "--scale", type=float, default=1, help="multiplies the sizes from sqs on (default 1)"
    )
    parser.add_argument(
        "--cold", action="store_true", help="dedup drains from an emptied page cache"
    )
    parser.add_argument("--due-in", type=float, help="for delayed (default 95, at scale 1)")
    parser.add_argument(
        "--delay-ms", type=float, default=50, help="for mirror, each way (default 50)"
    )
    return parser.parse_args()


def main():
    options = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(line_buffering=True)
    folder = tempfile.mkdtemp(prefix="shardq-measure-")
    try:
        with Lab(folder) as lab:
            MEASUREMENTS[options.name](lab, options)
    except AssertionError as failure:
        sys.exit(f"FAILED; the logs are in {folder}\n{failure}")
    except KeyboardInterrupt:
        sys.exit(f"interrupted; the logs are in {folder}")
    shutil.rmtree(folder)


main()
