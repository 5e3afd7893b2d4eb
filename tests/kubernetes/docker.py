"""The check's images, and its containers on a network of their own."""

import json
import os
import re
import shlex
import shutil
import subprocess

from harness import BINARY, ROOT

TIMEOUT_S = 600


def run(*command, stdin="", check=True):
    command = [str(each) for each in command]
    done = subprocess.run(
        command, input=stdin, capture_output=True, text=True, check=False, timeout=TIMEOUT_S
    )
    assert not (check and done.returncode), f"{shlex.join(command)}:\n{done.stdout}{done.stderr}"
    return done


class Docker:
    def __init__(self, folder):
        self.folder = folder
        self.name = f"shardq-helm-{os.getpid()}"
        self.images = {target: f"{self.name}-{target}" for target in ("shardq", "etcd")}

    def __enter__(self):
        self._build_images()
        run("docker", "network", "create", self.name)
        return self

    def __exit__(self, *_):
        listed = run("docker", "ps", "--all", "--quiet", "--filter", f"label={self.name}")
        for container in listed.stdout.split():
            self.remove(container)
        run("docker", "network", "rm", self.name)
        run("docker", "rmi", "--no-prune", *self.images.values())

    def _build_images(self):
        """From the Dockerfile, with the program that is built already in place of its compile."""
        context = self.folder / "image"
        context.mkdir()
        shutil.copy(BINARY, context / "shardq")
        recipe, replaced = re.subn(
            r"(?s)FROM \S+ AS build\n.*?\n\n",
            "FROM scratch AS build\nCOPY shardq /source/build/\n\n",
            (ROOT / "Dockerfile").read_text(),
        )
        assert replaced == 1
        (context / "Dockerfile").write_text(recipe)
        # The host's network, so that apt in the container reaches what the host's apt reaches.
        build = ["docker", "build", "--network=host", "--force-rm", "--build-arg=BASE_IMAGE"]
        for target, image in self.images.items():
            run(*build, "--target", target, "--tag", image, context)

    def start(self, name, image, command, options=(), beside=None):
        """Starts a container, in the network namespace of `beside` if that is given."""
        # With this --dns, a name that Docker does not know is asked of nobody outside.
        own = ["--network", self.name, "--dns=127.0.0.1"]
        network = ["--network", f"container:{beside}"] if beside else own
        fixed = ["--detach", "--no-healthcheck", "--label", self.name, "--label", f"name={name}"]
        program = ["--entrypoint", command[0], image, *command[1:]]
        return run("docker", "run", *fixed, *network, *options, *program).stdout.strip()

    def inspect(self, container):
        return json.loads(run("docker", "inspect", container).stdout)[0]

    def address(self, container):
        return self.inspect(container)["NetworkSettings"]["Networks"][self.name]["IPAddress"]

    def execute(self, container, *command, **options):
        return run("docker", "exec", "--interactive", container, *command, **options)

    def remove(self, container):
        """Returns its log, which is also kept in the folder under the container's name."""
        name = self.inspect(container)["Config"]["Labels"]["name"]
        output = run("docker", "logs", container)
        with (self.folder / f"{name}.log").open("a") as log:
            log.write(output.stdout + output.stderr)
        run("docker", "rm", "--force", "--volumes", container)
        return output.stdout + output.stderr
