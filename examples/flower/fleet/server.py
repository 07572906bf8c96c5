"""The server: each round it sends the merged model to the devices, and merges the exports that come back."""

import subprocess
import time
from pathlib import Path

from flwr.app import ConfigRecord, Context, Message, MessageType, RecordDict
from flwr.serverapp import Grid, ServerApp

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    settings = context.run_config
    folder = Path(str(settings["folder"]))
    merged, model = folder / "merged.onnx", b""
    while len(list(grid.get_node_ids())) < int(settings["devices"]):
        time.sleep(1)
    for number in range(1, int(settings["rounds"]) + 1):
        order = RecordDict({"order": ConfigRecord({"model": model})})
        messages = [Message(order, node, MessageType.TRAIN) for node in grid.get_node_ids()]
        replies = grid.send_and_receive(messages, timeout=float(settings["patience"]))
        exports = folder / f"round-{number}"
        exports.mkdir(parents=True)
        for reply in replies:
            if reply.has_content():
                (exports / f"{reply.metadata.src_node_id}.onnx").write_bytes(reply.content["export"]["model"])
        files = sorted(exports.iterdir())
        if files:
            subprocess.run(["trainer", "merge", *files, "--out", merged], check=True, stdout=subprocess.DEVNULL)
            model = merged.read_bytes()
        print(f"round {number}: merged {len(files)} of {len(messages)} devices", flush=True)
