"""Runs a Flower deployment on loopback: five devices learn the digits, and one is killed in a round.

It fails unless the merged model comes within 3 points of one that was trained on all the rows.
"""

import contextlib
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

APP = Path(__file__).resolve().parent
MODELS = APP.parents[1] / "models"
SETTINGS = tomllib.loads((APP / "pyproject.toml").read_text())["tool"]["flwr"]["app"]["config"]
DEVICES = SETTINGS["devices"]
# Each digit has a home device, which is given this share of its rows. The rest go to any device.
SKEW = 0.8
FATAL_ROUND = 3
LARGEST_GAP = 0.03


def share_out(work: Path) -> None:
    """Writes the test rows, and a folder for each device and for the central run."""
    header, *rows = (MODELS / "digits.csv").read_text().splitlines(keepends=True)
    draw = random.Random(1)
    draw.shuffle(rows)
    test, rows = rows[:360], rows[360:]
    (work / "test.csv").write_text(header + "".join(test))
    shares = {"central": rows}
    for row in rows:
        home = int(row.rsplit(",", 1)[1]) % DEVICES
        shares.setdefault(f"device-{home if draw.random() < SKEW else draw.randrange(DEVICES)}", []).append(row)
    for name, share in shares.items():
        (work / name).mkdir()
        (work / name / "rows.csv").write_text(header + "".join(share))
        shutil.copy(APP / "device.yaml", work / name / "config.yaml")
        shutil.copy(MODELS / "digits_mlp.onnx", work / name)


def trainer(*arguments: str | Path) -> Any:
    done = subprocess.run(["trainer", "--json", *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition: Callable[[], bool], owner: subprocess.Popen[bytes]) -> None:
    while not condition():
        if owner.poll() is not None:
            sys.exit(f"{owner.args!r} ended early: see the logs in its folder")
        time.sleep(0.02)


def kill(process: subprocess.Popen[bytes]) -> None:
    """Kills a process and all that it has started."""
    if process.returncode is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run_fleet(work: Path, cleanup: contextlib.ExitStack) -> None:
    def start(name: str, *command: str) -> subprocess.Popen[bytes]:
        with (work / f"{name}.log").open("ab") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, cwd=work, start_new_session=True)
        cleanup.callback(kill, process)
        return process

    def start_device(number: int) -> subprocess.Popen[bytes]:
        name = f"device-{number}"
        own = ["--host", "127.0.0.1", "--port", str(free_port()), "--node-config", f"folder='{work / name}'"]
        return start(name, "flower-supernode", "--insecure", "--superlink", f"127.0.0.1:{port}", *own)

    port = free_port()
    (work / "flower").mkdir()
    connection = f'[superlink]\ndefault = "fleet"\n[superlink.fleet]\naddress = "127.0.0.1:{port}"\ninsecure = true\n'
    (work / "flower" / "config.toml").write_text(connection)
    options = ["--insecure", "--disable-runtime-dependency-installation", "--host", "127.0.0.1", "--port", str(port)]
    link = start("superlink", "flower-superlink", *options)
    wait_for(lambda: is_listening(port), link)
    devices = [start_device(number) for number in range(DEVICES)]
    run = subprocess.Popen(
        ["flwr", "run", APP, "fleet", "--stream", "--run-config", f"folder='{work / 'server'}'"], start_new_session=True
    )
    cleanup.callback(kill, run)

    # The device dies as it takes up that round's model, and boots again once the round is over.
    received = work / "device-0" / "merged.onnx"
    wait_for((work / "server" / f"round-{FATAL_ROUND - 1}").exists, run)
    received.unlink(missing_ok=True)
    wait_for(received.exists, run)
    kill(devices[0])
    print(f"killed device 0 in round {FATAL_ROUND}", flush=True)
    wait_for((work / "server" / f"round-{FATAL_ROUND}").exists, run)
    start_device(0)
    run.wait()


def main() -> None:
    work = Path(sys.argv[1]).resolve()
    os.environ.update(FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1", FLWR_HOME=str(work / "flower"))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    share_out(work)
    trainer("train", work / "central" / "config.yaml", "--set", f"run.epochs={SETTINGS['rounds'] * SETTINGS['epochs']}")
    with contextlib.ExitStack() as cleanup:
        run_fleet(work, cleanup)
    answers = [len(list(work.glob(f"server/round-{number + 1}/*"))) for number in range(SETTINGS["rounds"])]
    if answers[FATAL_ROUND - 1] != DEVICES - 1 or answers[-1] != DEVICES:
        sys.exit(f"the rounds had {answers} answers: one device should miss round {FATAL_ROUND}, and come back")
    central, fleet = (
        trainer("eval", work / model, "--data", work / "test.csv")["validation"]["accuracy"]
        for model in ("central/run/model.onnx", "server/merged.onnx")
    )
    print(f"accuracy on the test rows: central {central:.4f}, fleet {fleet:.4f}")
    sys.exit(fleet < central - LARGEST_GAP)


if __name__ == "__main__":
    main()
