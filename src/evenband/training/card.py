"""The model card that travels with each checkpoint."""

from evenband.settings import KeyValues


def model_card(config: KeyValues) -> str:
    recipe, contract, data = config["recipe"], config["contract"], config["data"]
    low, high = contract["band"] or data["band"]
    # Channel names come from users' files, and a code block keeps them text.
    channels = " ".join(" ".join(contract["channels"] or ["any"]).split())
    labels = "on labelled tasks" if config["encoder"].get("tasks") else "without labels"
    return f"""---
library_name: evenband
tags: [eeg, feature-extraction]
---

# {recipe["name"]}

An EEG encoder of {config["parameters"]:,} parameters, pretrained with evenband \
{config["versions"]["evenband"]} on the `{recipe["objective"]["kind"]}` objective.

| | |
|---|---|
| Input | microvolts at {contract["sfreq"]:g} Hz, {low:g}-{high:g} Hz, any length |
| Data | {data["hours"]:.2f} hours in {data["n_recordings"]:,} recordings |
| Schedule | {config["steps"]:,} steps of {data["batch_size"]} windows of {recipe["window"]:g} s, \
seed {config["seed"]} |

Channels:

    {channels}

```python
import evenband

encoder = evenband.load("path/to/this/folder")
tokens = encoder(microvolts, ch_names)  # (batch, channels, times) -> (batch, tokens, width)
```

It has been trained {labels} and is not a medical device. Score it on your own task with
`evenband evaluate`, which refuses test recordings and subjects that it was trained on.
`config.json` holds hashes of those, and no names or paths. The training data's licence may apply.
"""
