"""Builds each program that is measured, and says how to start it."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PEERS = ROOT / "benchmarks" / "peers"
OUT = ROOT / "target" / "benchmarks"
NETLAB = ROOT / "scripts" / "netlab"
REFERENCE = ROOT / "docs" / "reference"
NATIVE_PROFILE = "release"
PYTHON_PEERS = ("pyzmq==27.3.0", "eclipse-zenoh==1.10.2")


class SetupError(Exception):
    """Something that the benchmarks need is missing. The text gives the remedy."""


@contextlib.contextmanager
def exit_on_error(command: str) -> Iterator[None]:
    """Turns a failed set-up, or Ctrl-C, into an exit with no traceback."""
    try:
        yield
    except (SetupError, OSError) as error:
        sys.exit(f"{command}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def require(tool: str, package: str) -> None:
    if shutil.which(tool) is None:
        raise SetupError(f"{tool} is not on PATH; install {package}")


def execute(*command: str | Path, env: dict[str, str] | None = None) -> str:
    """Returns the command's standard output."""
    done = subprocess.run(
        command, cwd=ROOT, env=env, stdout=subprocess.PIPE, text=True, check=False
    )
    if done.returncode != 0:
        print(done.stdout[-4000:], file=sys.stderr)
        raise SetupError(f"`{' '.join(map(str, command))}` failed; its output is above")
    return done.stdout


def build(program: str) -> list[str]:
    """Returns the command that starts the program."""
    OUT.mkdir(parents=True, exist_ok=True)
    match program:
        case "fanwire":
            return build_rust("fanwire", "--package=fanwire-cli")
        case "fanwire-idle":
            return build_rust("examples/idle", "--package=fanwire-bench", "--example=idle")
        case "fanwire-mold":
            return build_rust("examples/stream", "--package=fanwire-mold", "--example=stream")
        case "fanwire-rust":
            return build_rust_peer("fanwire", lto="false")
        case "iceoryx2":
            return build_rust_peer("iceoryx2", lto="thin")
        case "fanwire-c":
            return build_fanwire_c()
        case "fanwire-java":
            return build_fanwire_java()
        case "fanwire-python" | "pyzmq" | "zenoh":
            script = PEERS / "python" / f"{program.removesuffix('-python')}_peer.py"
            return [str(build_python()), "-B", str(script)]
        case "aeron":
            return build_aeron()
        case "nassau":
            class_path = execute(PEERS / "build-nassau").strip()
            return ["java", f"@{PEERS / 'tuning' / 'jvm'}", "-cp", class_path, "NassauStream"]
        case "tshark":
            require("tshark", "tshark")
            print(execute("tshark", "--version").splitlines()[0])
            return ["tshark"]
        case _:
            return build_c(program)


def build_rust(product: str, *selection: str) -> list[str]:
    """`product` is the file that cargo leaves in its release directory."""
    require("cargo", "Rust")
    execute("cargo", "build", "--release", *selection)
    metadata = json.loads(execute("cargo", "metadata", "--no-deps", "--format-version=1"))
    # A copy, so that a build during the run cannot change what is measured.
    program = OUT / Path(product).name
    program.unlink(missing_ok=True)
    shutil.copy(Path(metadata["target_directory"]) / "release" / product, program)
    return [str(program)]


def build_rust_peer(peer: str, lto: str) -> list[str]:
    """Builds outside the workspace, so with Cargo's default release profile but for `lto`."""
    require("cargo", "Rust")
    manifest, target = PEERS / "rust" / "Cargo.toml", OUT / f"{peer}-target"
    options = [f"--manifest-path={manifest}", f"--target-dir={target}", f"--features={peer}"]
    env = {**os.environ, "CARGO_PROFILE_RELEASE_LTO": lto}
    execute("cargo", "build", "--release", *options, env=env)
    return [str(target / "release" / f"{peer}-peer")]


@cache
def build_python(debug: bool = False) -> Path:
    """Returns the Python of a new virtual environment, which has the wheel and its peers."""
    execute(ROOT / "scripts" / "install-wheel", *(["--debug"] if debug else []), "path")
    target = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
    python = target / "wheel" / "path" / "bin" / "python"
    execute(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *PYTHON_PEERS)
    print(f"{execute(python, '--version').strip()}, {', '.join(PYTHON_PEERS).replace('==', ' ')}.")
    return python


def compile_c(link: str, program: Path, *options: str) -> list[str]:
    """Builds the harness with one of the links in peers/c."""
    sources = [PEERS / "c" / "harness.c", PEERS / "c" / f"{link}.c"]
    execute(
        "gcc", "-O2", "-flto", "-pthread", "-Wall", "-Wextra", "-o", program, *sources, *options
    )
    return [str(program)]


def build_c(peer: str) -> list[str]:
    require("gcc", "gcc")
    libraries = ["-lzmq"] if peer == "zmq" else []
    try:
        return compile_c(peer, OUT / peer, *libraries)
    except SetupError as error:
        if not libraries:
            raise
        raise SetupError("ZeroMQ is missing; install libzmq3-dev or zeromq-devel") from error


def build_fanwire_c() -> list[str]:
    require("gcc", "gcc")
    prefix, program = OUT / "prefix", OUT / "fanwire-c"
    install = ROOT / "crates" / "fanwire-ffi" / "install"
    execute(install, prefix, env={**os.environ, "PROFILE": NATIVE_PROFILE, "DESTDIR": ""})
    library = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lfanwire"]
    return compile_c("fanwire", program, *library)


def build_fanwire_java() -> list[str]:
    """Uses Aeron's JDK and options, and Aeron's jar, whose buffers the Java harness needs."""
    *java, path = build_aeron()
    binding, jar, classes = ROOT / "bindings" / "java", OUT / "fanwire.jar", OUT / "fanwire-classes"
    options = ["-DskipTests", f"-Dnative.profile={NATIVE_PROFILE}"]
    execute("mvn", "--quiet", "--batch-mode", f"--file={binding / 'pom.xml'}", "package", *options)
    shutil.copy(max((binding / "target").glob("fanwire-*[0-9].jar"), key=os.path.getmtime), jar)
    path = f"{path}:{jar}:{classes}"
    link = PEERS / "java" / "fanwire" / "FanwireLink.java"
    execute(find_jdk_17() / "bin" / "javac", "-proc:none", "-cp", path, "-d", classes, link)
    return [*java, path, "-Dlink=FanwireLink"]


def java_harness(peer: str, program: list[str], variant: str) -> list[str]:
    """Fanwire gets Aeron's best tuning too, which also speeds up the harness's own buffers."""
    names = variant.split("+") if peer == "aeron" else ["best"]
    tuning = [f"@{PEERS / 'tuning' / name}" for name in names]
    return [*program, "-Xms512m", "-Xmx512m", *tuning, "Harness"]


def build_aeron() -> list[str]:
    require("mvn", "maven")
    jdk, jars, classes = find_jdk_17(), OUT / "jars", OUT / "classes"
    shutil.rmtree(jars, ignore_errors=True)
    maven = ["mvn", "--quiet", "--batch-mode", f"--file={PEERS / 'pom.xml'}"]
    fetch = ["dependency:copy-dependencies", f"-DoutputDirectory={jars}"]
    execute(*maven, *fetch, env={**os.environ, "JAVA_HOME": str(jdk)})
    sources = sorted((PEERS / "java").glob("*.java"))
    execute(jdk / "bin" / "javac", "-proc:none", "-cp", f"{jars}/*", "-d", classes, *sources)
    return [str(jdk / "bin" / "java"), f"@{PEERS / 'tuning' / 'jvm'}", "-cp", f"{classes}:{jars}/*"]


def find_jdk_17() -> Path:
    """The pinned Aeron does not start on the newest JDKs."""
    homes = [Path(home)] if (home := os.environ.get("JAVA_HOME")) else []
    if javac := shutil.which("javac"):
        homes.append(Path(javac).resolve().parents[1])
    for candidate in homes:
        compiler = candidate / "bin" / "javac"
        if compiler.exists() and re.match(r"javac 17\b", execute(compiler, "-version")):
            return candidate
    raise SetupError("Aeron needs JDK 17; install openjdk-17-jdk-headless and set JAVA_HOME to it")
