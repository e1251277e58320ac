description: The recipe for your own data (needs --data), split by build, with the scaling that suits each network
protocols: {grouped: 10, family: 5, forward: 5}
optional: [family, forward]
rows: {train: 210, test: 90}
settings: {epochs: 200, batch: 10, augmentation: mixup, scaling: suited}
add_plugins: true
learning_curve: [auto, mean, ridge, ridge-per-line]
models: [auto, lstm, cnn-lstm, afw-cnn, afw-lstm, cnn, einn, mean, knn, ridge, ridge-per-line, pls, gp, otpa]
