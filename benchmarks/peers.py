"""The peers, each installed once from its registry into a folder of its own."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / ".tools" / "peers"


@dataclass(frozen=True)
class Peer:
    name: str
    version: str

    @property
    def folder(self) -> Path:
        return FOLDER / f"{self.name.lower().replace(' ', '-')}-{self.version}"

    @property
    def installed(self) -> bool:
        return (self.folder / "installed").exists()

    def describe(self) -> str:
        return f"{self.name} {self.version}"

    def install(self) -> None:
        """A peer that cannot be installed is left out, and its rows say so."""
        if self.installed:
            return
        print(f"Installing {self.name} {self.version}", file=sys.stderr)
        shutil.rmtree(self.folder, ignore_errors=True)
        try:
            self._fetch()
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"{self.name} is left out: {error}", file=sys.stderr)
        else:
            (self.folder / "installed").touch()

    def _fetch(self) -> None:
        raise NotImplementedError


def _nicely(*command: str | Path, env: dict[str, str] | None = None) -> None:
    subprocess.run(["nice", *command], check=True, stdout=sys.stderr, env=env)


@dataclass(frozen=True)
class PythonPeer(Peer):
    package: str
    program: str
    needs: tuple[str, ...] = ()

    @property
    def command(self) -> list[str]:
        return [str(self.folder / "bin" / self.program)]

    def _fetch(self) -> None:
        _nicely(sys.executable, "-m", "venv", self.folder)
        # The warm-up compiles the small part that is used.
        pip = self.folder / "bin" / "pip", "install", "--quiet", "--no-compile"
        _nicely(*pip, f"{self.package}=={self.version}", *self.needs)


class Node(Peer):
    """promptfoo needs a newer Node than many machines have. Without micromamba, the machine's is used."""

    @property
    def program(self) -> str:
        return str(self.folder / "bin" / "node") if self.installed else shutil.which("node") or "node"

    def _fetch(self) -> None:
        channel = "--override-channels", "--channel", "conda-forge"
        _nicely("micromamba", "create", "-qy", "--prefix", self.folder, *channel, f"nodejs={self.version}")


NODE = Node("Node", "22.22.3")


@dataclass(frozen=True)
class NodePeer(Peer):
    package: str
    program: str

    @property
    def command(self) -> list[str]:
        return [NODE.program, str(self.folder / "node_modules" / ".bin" / self.program)]

    def describe(self) -> str:
        node = subprocess.run([NODE.program, "--version"], capture_output=True, text=True).stdout
        return f"{super().describe()} (Node {node.strip().removeprefix('v')})"

    def _fetch(self) -> None:
        NODE.install()
        env = {**os.environ, "PATH": f"{Path(NODE.program).parent}{os.pathsep}{os.environ['PATH']}"}
        # Install scripts would run the peer's code outside the namespace.
        flags = "--ignore-scripts", "--engine-strict", "--no-audit", "--no-fund", "--loglevel=error"
        _nicely("npm", "install", "--prefix", self.folder, *flags, f"{self.package}@{self.version}", env=env)


LITELLM = PythonPeer("LiteLLM", "1.108.22", "litellm[proxy]", "litellm")
INSPECT = PythonPeer("Inspect AI", "0.3.299", "inspect-ai", "inspect", ("openai==3.77.0",))
PORTKEY = NodePeer("Portkey", "1.15.2", "@portkey-ai/gateway", "gateway")
PROMPTFOO = NodePeer("promptfoo", "0.126.0", "promptfoo", "promptfoo")

PROMPTFOO_OFFLINE = {
    f"PROMPTFOO_DISABLE_{feature}": "1" for feature in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
}
