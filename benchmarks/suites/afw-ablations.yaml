description: What the AFW paper's gate and CutMix contribute in its own setting
extends: afw
protocols: {grouped: 5, paper: 2}
add_plugins: false
learning_curve: []
models:
  - mean
  # The gate: afw-lstm without it is lstm. The diagonal one is Eq. 8 as it is printed.
  - afw-lstm
  - lstm
  - {model: afw-lstm, variant: diagonal-gate, settings: {gate: diagonal}}
  - afw-cnn
  - {model: afw-cnn, variant: no-gate, settings: {gate: false}}
  - {model: afw-cnn, variant: diagonal-gate, settings: {gate: diagonal}}
  # CutMix. Mixup is what the paper's equations describe. Without blends, about as many steps take more epochs.
  - {model: afw-lstm, variant: mixup, settings: {augmentation: mixup}}
  - {model: afw-lstm, variant: no-augmentation, settings: {augmentation: none, epochs: 1500}}
