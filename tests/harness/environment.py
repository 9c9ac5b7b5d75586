"""Where things are, and the environment that keeps every client on loopback."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tarn"
TARN = Path(os.environ.get("TARN_BINARY") or ROOT / "build" / "tarn").resolve()


def isolate() -> None:
    """Turns off cloud look-ups, proxies and the developer's own settings, for children too."""
    for name in [name for name in os.environ if name.startswith(("TARN_", "PYICEBERG_", "AWS_", "PG"))]:
        if name != "TARN_BINARY":
            del os.environ[name]
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        NO_GCE_CHECK="true",
        NO_PROXY="127.0.0.1,localhost",
        no_proxy="127.0.0.1,localhost",
        SPARK_LOCAL_IP="127.0.0.1",
    )


def jars(name: str) -> Path:
    """The folder that holds the jars of scripts/deps/maven-NAME.txt."""
    folder = CACHE / "jars" / name
    if not (folder / "installed").exists():
        raise FileNotFoundError(f"{folder} is missing: run scripts/install-deps maven-{name}")
    return folder


def conda(name: str) -> Path:
    """The folder that holds the programs of scripts/deps/conda-NAME.txt, with `bin` inside it."""
    folder = CACHE / "conda" / name
    if not (folder / "installed").exists():
        raise FileNotFoundError(f"{folder} is missing: run scripts/install-deps conda-{name}")
    return folder
