"""A device: it takes up the fleet's model, trains on its own data, and sends back its export.

Its node config names the folder that holds its config.yaml. The data never leaves that folder.
"""

import json
import subprocess
from pathlib import Path
from typing import Any

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp

app = ClientApp()


@app.train()
def train(message: Message, context: Context) -> Message:
    folder = Path(str(context.node_config["folder"]))
    order = message.content["order"]

    def trainer(*arguments: str) -> Any:
        done = subprocess.run(["trainer", "--json", *arguments], cwd=folder, stdout=subprocess.PIPE, check=True)
        return json.loads(done.stdout)

    # A run must exist before it can adopt, so a device's first round only starts one.
    progress = folder / "epochs"
    epochs = int(progress.read_text()) if progress.exists() else 0
    if epochs and order["model"]:
        (folder / "merged.onnx").write_bytes(order["model"])
        trainer("adopt", "--model", "merged.onnx")
    summary = trainer("train", "--set", f"run.epochs={epochs + int(context.run_config['epochs'])}")
    (folder / "epochs.new").write_text(str(summary["epochs"]))
    (folder / "epochs.new").replace(progress)
    export = ConfigRecord({"model": (folder / summary["model"]).read_bytes()})
    return Message(RecordDict({"export": export}), reply_to=message)
