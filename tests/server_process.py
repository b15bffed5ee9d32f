"""A server in a process of its own. Run as a module, it deploys infra/serve.yaml on a private Ray."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


class Server:
    def __init__(self, process):
        self.process = process
        self.url = json.loads("".join(["{", *iter(process.stdout.readline, "}\n"), "}"]))["url"]

    def family(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def actors(self, name):
        """Its own processes that are replicas of this deployment, or actors of this class."""
        found = []
        for process in self.family():
            with suppress(psutil.Error):
                title = "".join(process.cmdline()[:1])
                if title.startswith("ray::") and title.split(":")[-1].split(".")[0].strip() == name:
                    found.append(process)
        return found


@contextmanager
def server_process(*arguments):
    """`python -m ARGUMENTS`, which prints its address as `surglake serve --json` does."""
    command = [sys.executable, "-m", *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[1]
    ) as process:
        try:
            assert (first := process.stdout.readline()) == "{\n", first or "The server did not start"
            yield Server(process)
        finally:
            process.terminate()
            process.wait(60)


def serve_command(lake, *options):
    return server_process("surglake_cli", "serve", "--lake", lake.root, "--port", "0", "--json", *options)


def run_application(make, **options):
    """Behind Serve's proxy, on a free loopback port, until terminated. `options` are `serve.start`'s."""
    from surglake_jobs.cluster import connect

    results, sys.stdout = sys.stdout, sys.stderr
    connect()
    from ray import serve

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve.start(http_options={"host": "127.0.0.1", "port": port}, **options)
    serve.run(make())
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    print(json.dumps({"url": f"http://127.0.0.1:{port}"}, indent=2), file=results, flush=True)
    while True:
        signal.pause()


def deploy_yaml():
    import yaml

    config = yaml.safe_load(Path("infra/serve.yaml").read_text())

    def application():
        from ray.serve.schema import ServeDeploySchema

        from surglake_serving.ingress import build

        [declared] = ServeDeploySchema(**config).applications
        assert declared.import_path == f"{build.__module__}:{build.__name__}"
        return build({**declared.args, **json.loads(sys.argv[1])})

    run_application(application, **{name: config[name] for name in ("logging_config", "controller_options")})


if __name__ == "__main__":
    deploy_yaml()
