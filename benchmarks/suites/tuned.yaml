description: An equal search for each of the six networks, beside each as published
note: Each search tries a few settings on short fits. --trials enlarges it.
extends: einn
protocols: {grouped: 5}
settings: {scaling: suited}  # where each search starts
trials: 12  # as many as the EINN paper's grid has
inner_splits: 3
add_plugins: false
learning_curve: []
models:
  - {model: lstm, settings: &published {scaling: channel}}
  - model: lstm
    variant: searched
    settings: &short {epochs: 50, optimizer: adamw}
    search: &recurrent
      lr: &lr {log: [3.0e-4, 3.0e-2]}
      weight_decay: &decay {log: [1.0e-3, 1.0]}
      scaling: &scaling [centred, line, channel]
      hidden: [32, 64]
  - {model: cnn-lstm, settings: *published}
  - {model: cnn-lstm, variant: searched, settings: *short, search: *recurrent}
  - {model: afw-lstm, settings: *published}
  - {model: afw-lstm, variant: searched, settings: *short, search: *recurrent}
  - {model: afw-cnn, settings: *published}
  - model: afw-cnn
    variant: searched
    settings: *short
    search: {lr: *lr, weight_decay: *decay, scaling: *scaling, filters: [6, 12, 24]}
  - {model: cnn, settings: *published}
  - model: cnn
    variant: searched
    settings: *short
    search: &convolutional {lr: *lr, weight_decay: *decay, scaling: *scaling, filters: [16, 32, 48, 64]}
  - {model: einn, settings: *published}
  - {model: einn, variant: searched, settings: *short, search: *convolutional}
  - auto
  - ridge
  - mean
