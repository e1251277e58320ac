description: The EINN paper's "200 iterations" read as steps, and how many steps its networks need
extends: einn
protocols: {grouped: 10, paper: 10}
add_plugins: false
learning_curve: []
models:
  - mean
  # 10 epochs of 21 batches.
  - {model: cnn, variant: 210-steps, settings: {epochs: 10}}
  - {model: einn-fixed, variant: 210-steps, settings: {epochs: 10}}
  - {model: einn, variant: 210-steps, settings: {epochs: 10}}
  # The paper's timing is for 150 epochs of cnn, against an einn that "completes" sooner.
  - {model: cnn, variant: stops-early, settings: {epochs: 150, early_stopping: 20}}
  - {model: einn, variant: stops-early, settings: {epochs: 150, early_stopping: 20}}
