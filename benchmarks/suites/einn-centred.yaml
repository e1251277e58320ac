description: Each network centred like the baselines, beside itself as published, in the EINN paper's setting
extends: einn
protocols: {grouped: 10}
add_plugins: false
learning_curve: []
models:
  - ridge
  - lstm
  - {model: lstm, variant: centred, settings: {scaling: centred}}
  - cnn-lstm
  - {model: cnn-lstm, variant: centred, settings: {scaling: centred}}
  - afw-cnn
  - {model: afw-cnn, variant: centred, settings: {scaling: centred}}
  - afw-lstm
  - {model: afw-lstm, variant: centred, settings: {scaling: centred}}
  - cnn
  - {model: cnn, variant: centred, settings: {scaling: centred}}
  - einn
  - {model: einn, variant: centred, settings: {scaling: centred}}
