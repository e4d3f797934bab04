"""The service files in deploy/, with their paths moved into a test's own folder."""

import re
import shlex
import sys
from pathlib import Path

DEPLOY = Path(__file__).parents[2] / "deploy"


def relocated(name, root):
    text = (DEPLOY / name).read_text().replace("/opt/pcadtool/bin", str(Path(sys.executable).parent))
    return re.sub(r"/(data|etc/pcadtool|var/lib/pcadtool)\b", rf"{root}/\1", text)


def commands(unit, root, **environment):
    """Return what systemd would run for a service, in order."""
    text = relocated(unit, root)
    stated = [word for line in re.findall(r"^Environment=(.*)", text, re.M) for word in shlex.split(line)]
    values = dict(word.split("=", 1) for word in stated) | environment
    lines = re.findall(r"^ExecStart(?:Pre)?=(.*)", text, re.M)
    return [
        [re.sub(r"\$\{(\w+)\}", lambda name: values[name[1]], word) for word in shlex.split(line)] for line in lines
    ]


def install(root):
    """Make the folders and the settings, and return the settings' path."""
    for folder in ("data/inbox", "data/out", "etc/pcadtool", "var/lib/pcadtool"):
        (root / folder).mkdir(parents=True)
    (settings := root / "etc/pcadtool/watch.toml").write_text(relocated("watch.toml", root))
    return settings
