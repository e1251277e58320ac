description: A short run of einn, with fewer epochs and splits
extends: einn
protocols: {grouped: 5, family: 5, forward: 5, paper: 2}
optional: [family, forward]
settings: {epochs: 40}
