description: What the gate, each EINN loss term, its weights, augmentation and the optimiser contribute
extends: einn
protocols: {grouped: 10, paper: 2}
add_plugins: false
learning_curve: []
models:
  - mean
  # The gate: afw-lstm without it is lstm.
  - afw-lstm
  - lstm
  - afw-cnn
  - {model: afw-cnn, variant: no-gate, settings: {gate: false}}
  # The optimiser of the other networks.
  - {model: afw-cnn, variant: adam, settings: {optimizer: adam}}
  # The loss: einn without both extra terms is cnn.
  - einn
  - einn-fixed
  - cnn
  - {model: einn, variant: no-peak-term, settings: {loss: {name: einn, peak: false}}}
  - {model: einn, variant: no-correlation-term, settings: {loss: {name: einn, correlation: false}}}
  # Augmentation.
  - {model: einn, variant: no-augmentation, settings: {augmentation: none}}
  - {model: einn, variant: cutmix, settings: {augmentation: cutmix}}
  - {model: einn, variant: cutmix-afw, settings: {augmentation: cutmix-afw}}
