description: A short run of einn, with fewer epochs and splits
note: This is a short run. The networks are not fully trained, so use `einn` or `standard` to judge them.
extends: einn
protocols: {grouped: 10, paper: 2}
settings: {epochs: 40}
